[
  inputs: ["{mix,.formatter,.credo}.exs", "{.ci,lib,test,bench,bin,examples}/**/*.{ex,exs}"],
  locals_without_parens: [deftransform: 2]
]
