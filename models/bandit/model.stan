// The bandit in Stan. It shares only data and hyperparameters with density.py.
data {
  int<lower=1> N;
  int<lower=1> P;
  int<lower=2> arms;
  array[N] int<lower=0> choices;       // Arms and blocks count from 0.
  array[N] int<lower=0> blocks;
  array[N, P] int<lower=-1> offered;   // -1 marks an empty position.
  vector[N] outcomes;
  real initial_value;
  real learning_rate_mean;
  real<lower=0> learning_rate_sd;      // Infinite for a flat prior.
  real<lower=0> fixed_temperature;     // 0 if it is free.
  real<lower=0> temperature_sd;
}
transformed data {
  int is_free = fixed_temperature == 0;
  array[N, arms] int is_offered = rep_array(0, N, arms);
  for (t in 1:N) {
    for (arm in offered[t]) {
      if (arm >= 0) is_offered[t, arm + 1] = 1;
    }
  }
}
parameters {
  real<lower=0, upper=1> learning_rate;
  array[is_free] real<lower=0> inverse_temperature;
}
model {
  real temperature = is_free ? inverse_temperature[1] : fixed_temperature;
  array[max(blocks) + 1] vector[arms] values;
  vector[arms == 2 ? N : 0] advantages;
  values = rep_array(rep_vector(initial_value, arms), size(values));
  if (!is_inf(learning_rate_sd)) learning_rate ~ normal(learning_rate_mean, learning_rate_sd);
  inverse_temperature ~ normal(0, temperature_sd);
  for (t in 1:N) {
    int block = blocks[t] + 1;
    int choice = choices[t] + 1;
    if (arms == 2) {
      // With one arm offered, the choice carries no information.
      advantages[t] = is_offered[t, 3 - choice] ? values[block, choice] - values[block, 3 - choice] : 0;
    } else {
      vector[arms] logits = temperature * values[block];
      for (arm in 1:arms) {
        if (!is_offered[t, arm]) logits[arm] = negative_infinity();
      }
      target += logits[choice] - log_sum_exp(logits);
    }
    values[block, choice] += learning_rate * (outcomes[t] - values[block, choice]);
  }
  1 ~ bernoulli_logit(temperature * advantages);
}
