- id: ctxsim-check
  name: ctxsim check
  description: Hold context_management configs to their budgets and their stored baseline.
  entry: ctxsim check
  language: python
  # A config can be any file, or an object that any module helps to build.
  always_run: true
  pass_filenames: false
