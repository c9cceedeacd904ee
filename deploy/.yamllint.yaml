extends: default
rules:
  document-start: disable
  braces: {max-spaces-inside: 1}
  line-length: {max: 140}
