# A random walk in base R. mcparity gives it the density, and judges its draws.
#
# mcparity validate --model normal --case tutorial --sampler 'cmd:Rscript examples/walk.R'

input <- file("stdin", "r")
numbers <- function(line) as.numeric(strsplit(line, " ", fixed = TRUE)[[1]][-1])
send <- function(word, x) cat(word, sprintf("%.17g", x), "\n")

log_density <- function(x) {
  send("density", x)
  flush(stdout())
  as.numeric(readLines(input, 1))
}

# Six lines ask for a chain: run DIM STEPS SEED, start, scale, lower, upper and data.
while (length(request <- readLines(input, 6)) == 6) {
  run <- numbers(request[1])
  set.seed(run[3])
  x <- numbers(request[2])
  step <- 2.4 * numbers(request[3]) / sqrt(run[1])
  current <- log_density(x)
  for (t in seq_len(run[2])) {
    proposal <- x + step * rnorm(run[1])
    proposed <- log_density(proposal)
    if (log(runif(1)) < proposed - current) {
      x <- proposal
      current <- proposed
    }
    send("draw", x)
  }
  flush(stdout())
}
