[
  inputs: ["{mix,.formatter}.exs", "{lib,test,bench,bin,examples}/**/*.{ex,exs}"],
  locals_without_parens: [deftransform: 2]
]
