"""Answer a question: prune, plan, choose a route, and label the result."""
