/* A random walk in C. mcparity gives it the density, and judges its draws.
 *
 * cc -O2 -o walk examples/walk.c -lm
 * mcparity validate --sampler 'cmd:./walk[markov=true]'
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static double uniform(void) { return 1 - drand48(); }
static double normal(void) { return sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform()); }

static void send(const char *word, int dim, const double *x) {
    printf("%s", word);
    for (int i = 0; i < dim; i++) printf(" %.17g", x[i]);
    printf("\n");
}

static void receive(int dim, double *x) {
    if (scanf("%*s") == EOF) exit(1);
    for (int i = 0; i < dim; i++)
        if (scanf("%lf", &x[i]) != 1) exit(1);
}

static double log_density(int dim, const double *x) {
    double value;
    send("density", dim, x);
    fflush(stdout);
    if (scanf("%lf", &value) != 1) exit(1);
    return value;
}

int main(void) {
    int dim, steps, seed;
    while (scanf(" run %d %d %d", &dim, &steps, &seed) == 3) {
        double x[dim], scale[dim], lower[dim], upper[dim], proposal[dim];
        receive(dim, x), receive(dim, scale), receive(dim, lower), receive(dim, upper);
        if (scanf(" data %*[^\n]") == EOF) return 1;
        srand48(seed);
        double current = log_density(dim, x);
        for (int t = 0; t < steps; t++) {
            for (int i = 0; i < dim; i++) proposal[i] = x[i] + 2.4 * scale[i] / sqrt(dim) * normal();
            double proposed = log_density(dim, proposal);
            if (log(uniform()) < proposed - current) {
                memcpy(x, proposal, sizeof x);
                current = proposed;
            }
            send("draw", dim, x);
        }
        fflush(stdout);
    }
    return 0;
}
