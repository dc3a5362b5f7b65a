version: "2"
run:
  build-tags: [slurm, nfs, bench, chaos]
linters:
  enable: [errorlint, misspell, unconvert, unparam, nolintlint]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
