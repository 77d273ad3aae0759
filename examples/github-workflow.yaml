# Save this as .github/workflows/compatgate.yaml. It expects two things in your repository:
#   nodes.yaml    the output of `kubectl get nodes,nodefeatures -A -o yaml`
#   manifests/    rendered manifests
name: compatgate
on: pull_request
permissions:
  contents: read
  security-events: write
jobs:
  audit:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install compatgate
        # Put the address of your copy of compatgate here, and a commit.
        run: pip install "git+https://git.example.com/compatgate.git@COMMIT"
      - name: Keep what was read from the images' binaries
        uses: actions/cache@v4
        with:
          path: ~/.cache/compatgate
          key: compatgate-${{ github.run_id }}
          restore-keys: compatgate-
      # For private images, run `docker login` here.
      - name: Audit the manifests
        run: compatgate audit --features nodes.yaml -f manifests/
      - name: Write the findings as SARIF
        if: ${{ !cancelled() }}
        # Exit code 1 means findings, for which the step before has already failed the job.
        run: compatgate audit --features nodes.yaml -f manifests/ -o sarif > compatgate.sarif || test $? = 1
      - name: Show the findings in the pull request
        if: ${{ !cancelled() }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: compatgate.sarif
