version: "2"
run:
  build-tags: [pausepoints]
linters:
  default: standard
  enable: [bodyclose, copyloopvar, errorlint, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-naming
        - name: error-strings
        - name: indent-error-flow
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
