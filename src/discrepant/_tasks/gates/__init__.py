"""When a result should stop a pipeline: the rules, their file, and the gates that apply them."""
