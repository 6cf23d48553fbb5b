// The normal model in Stan. It shares only data and hyperparameters with density.py.
data {
  int<lower=1> N;
  vector[N] values;
  real mu_mean;
  real<lower=0> mu_sd;
  real<lower=0> sigma_upper;
}
parameters {
  real mu;
  real<lower=0, upper=sigma_upper> sigma;
}
model {
  mu ~ normal(mu_mean, mu_sd);
  values ~ normal(mu, sigma);
}
