name: onnxdoc
description: Check ONNX models for what would stop or corrupt their conversion to TensorRT.
inputs:
  paths:
    description: Models or folders, one on each line.
    default: .
  target:
    description: The TensorRT to aim at. By default the config file's, or else the newest.
    default: ""
  fail-on:
    description: The least severity that fails the step (error, warning or note).
    default: ""
  sarif:
    description: Write a SARIF report to this file too.
    default: ""
  upload-sarif:
    description: With 'true', send that file to code scanning. The job needs 'security-events' write permission.
    default: "false"
  python-version:
    description: The Python that runs onnxdoc. The job's own is left as it is.
    default: "3.12"
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: ${{ inputs.python-version }}
        update-environment: false
    - name: Install onnxdoc
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/onnxdoc"
        PATH="$RUNNER_TEMP/onnxdoc/bin:$RUNNER_TEMP/onnxdoc/Scripts:$PATH"
        python -m pip install --quiet "$GITHUB_ACTION_PATH"
    - name: Check the models
      shell: bash
      # Inputs reach the script as variables, so that none is read as shell code.
      env:
        MODELS: ${{ inputs.paths }}
        TARGET: ${{ inputs.target }}
        FAIL_ON: ${{ inputs.fail-on }}
        SARIF: ${{ inputs.sarif }}
      run: |
        PATH="$RUNNER_TEMP/onnxdoc/bin:$RUNNER_TEMP/onnxdoc/Scripts:$PATH"
        arguments=(${TARGET:+"--target=$TARGET"} ${FAIL_ON:+"--fail-on=$FAIL_ON"} --)
        while IFS= read -r model; do
          if [ -n "$model" ]; then arguments+=("$model"); fi
        done <<< "$MODELS"
        if [ -n "$SARIF" ]; then
          onnxdoc check --format sarif "${arguments[@]}" > "$SARIF" || true
        fi
        onnxdoc check --format github "${arguments[@]}"
    - name: Upload the SARIF report
      # The step before fails just when there is something to show.
      if: ${{ always() && inputs.upload-sarif == 'true' && inputs.sarif != '' }}
      uses: github/codeql-action/upload-sarif@v3
      with:
        sarif_file: ${{ inputs.sarif }}
        category: onnxdoc
