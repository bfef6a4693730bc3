"""The twelve problems of GradBench as .ad programs, and the protocol that serves them."""
