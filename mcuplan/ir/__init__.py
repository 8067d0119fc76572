"""The types that the stages hand on: the graph, problems, candidates and the program."""
