"""The questions that users ask of the engine: compare, explain, tune, lint, check and verify."""
