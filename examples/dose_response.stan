// The model of my_model.py, written again in Stan.
data {
  int N;  // A size is taken from the arrays that have it.
  vector[N] doses;
  array[N] int responders;
}
parameters {
  real intercept;
  real<lower=0> slope;
}
model {
  intercept ~ normal(0, 2);
  slope ~ normal(0, 5);
  responders ~ binomial_logit(10, intercept + slope * doses);
}
