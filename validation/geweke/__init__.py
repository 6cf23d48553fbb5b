"""The joint-distribution test of a user's own kernel, which needs no density or reference."""
