// hBayesDM's model of the two-armed bandit, written from its equations, with a loop over trials.
data {
  int<lower=1> S;
  int<lower=1> T;
  array[S, T] int<lower=1, upper=2> choices;
  array[S, T] real outcomes;
}
parameters {
  vector[2] mu;
  vector<lower=0>[2] sigma;
  array[2] vector[S] z;
}
model {
  vector[S] rate = Phi(mu[1] + sigma[1] * z[1]);
  vector[S] temperature = 5 * Phi(mu[2] + sigma[2] * z[2]);
  mu ~ std_normal();
  sigma ~ normal(0, 0.2);
  for (p in 1:2) z[p] ~ std_normal();
  for (s in 1:S) {
    vector[2] values = rep_vector(0, 2);
    for (t in 1:T) {
      choices[s, t] ~ categorical_logit(temperature[s] * values);
      values[choices[s, t]] += rate[s] * (outcomes[s, t] - values[choices[s, t]]);
    }
  }
}
