name: advisor check
description: Fails a pull request that makes a pgvector search lose its index or return too few rows, and says why in one comment.
branding:
  icon: database
  color: blue

inputs:
  base:
    description: The ref to compare with. By default, the branch that the pull request or merge queue is for.
    default: ''
  config:
    description: The path of advisor.yaml.
    default: advisor.yaml
  server:
    description: The URL of a throwaway Postgres with pgvector, such as a service container. By default, Postgres is embedded.
    default: ''
  comment:
    description: Whether to keep a comment on the pull request.
    default: 'true'
  names:
    description: Whether to show the values that are read from a live database, such as tenant ids. By default, each is replaced with a made-up name.
    default: 'false'
  cache:
    description: Whether to keep advisor's cache between runs, so that what has not changed is not measured again.
    default: 'true'
  token:
    description: The token to comment with. Only the comment step is given it.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: It is 0 if there is no regression, 1 if there is one, and 2 if advisor could not measure.
    value: ${{ steps.check.outputs.exit-code }}
  folder:
    description: The folder that holds check.json, check.md, check.sarif and check.xml.
    value: ${{ steps.check.outputs.folder }}
  sarif-file:
    description: The SARIF file to upload to code scanning. It is empty if nothing was examined, and then nothing should be uploaded.
    value: ${{ steps.check.outputs.sarif-file }}

runs:
  using: composite
  steps:
    # Inputs reach each script through its environment, and so are never read as shell code.
    - name: Keep a fork's code away from secrets
      shell: bash
      env:
        EVENT: ${{ github.event_name }}
      run: |
        case "$EVENT" in
          pull_request_target | workflow_run | issue_comment)
            echo "::error title=advisor::advisor runs a pull request's migrations, and on $EVENT a fork's migrations could read this repository's secrets. Run the workflow on pull_request."
            exit 2
            ;;
        esac

    - name: Install advisor
      shell: bash
      run: node "$GITHUB_ACTION_PATH/scripts/setup.js"

    # A saved cache cannot be changed, so each run saves under a new key, and restores the newest one of its config.
    - name: Name the cache
      id: cache
      shell: bash
      env:
        CONFIG: ${{ inputs.config }}
      run: |
        prefix="advisor-$RUNNER_OS-$RUNNER_ARCH-$(printf %s "$CONFIG" | git hash-object --stdin)-"
        printf 'folder=%s\nprefix=%s\nkey=%s\n' "${ADVISOR_CACHE_DIR:-$RUNNER_TEMP/advisor-cache}" \
          "$prefix" "$prefix$GITHUB_RUN_ID-$GITHUB_RUN_ATTEMPT-$RANDOM$RANDOM" >> "$GITHUB_OUTPUT"

    - name: Restore the cache
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ steps.cache.outputs.folder }}
        key: ${{ steps.cache.outputs.key }}
        restore-keys: ${{ steps.cache.outputs.prefix }}

    - name: Check
      id: check
      shell: bash
      env:
        BASE: ${{ inputs.base || github.event.merge_group.base_sha }}
        CONFIG: ${{ inputs.config }}
        SERVER: ${{ inputs.server }}
        NAMES: ${{ inputs.names == 'true' && '--names' || '' }}
        ADVISOR_CACHE_DIR: ${{ steps.cache.outputs.folder }}
      run: |
        base="${BASE:-${GITHUB_BASE_REF:+origin/$GITHUB_BASE_REF}}"
        if [ -z "$base" ]; then
          echo "::error title=advisor::This event has no pull request to take a base from. Set the action's base input to the ref to compare with."
          exit 2
        fi
        folder="$(mktemp -d "$RUNNER_TEMP/advisor-XXXXXX")"
        code=0
        ADVISOR_SERVER_URL="${SERVER:-${ADVISOR_SERVER_URL:-}}" node "$GITHUB_ACTION_PATH/dist/cli/main.js" \
          check --base="$base" --config="$CONFIG" --out="$folder" ${NAMES:+"$NAMES"} || code=$?
        if [ ! -f "$folder/check.md" ]; then
          echo "## advisor check: could not measure" | tee -a "$GITHUB_STEP_SUMMARY" > "$folder/check.md"
          code=2
        fi
        printf 'folder=%s\nexit-code=%s\n' "$folder" "$code" >> "$GITHUB_OUTPUT"
        # Only a run that examined something has results. GitHub rejects a file without any such run.
        if grep -qs '^ *"results":' "$folder/check.sarif"; then
          echo "sarif-file=$folder/check.sarif" >> "$GITHUB_OUTPUT"
        fi
        if [ -d "$ADVISOR_CACHE_DIR" ] && ! grep -qs '^  "outcome": "unchanged"' "$folder/check.json"; then
          echo "cache-used=true" >> "$GITHUB_OUTPUT"
        fi

    # The job fails only in the last step, so the cache of a failed check is saved too.
    - name: Save the cache
      if: inputs.cache == 'true' && steps.check.outputs.cache-used
      uses: actions/cache/save@v4
      with:
        path: ${{ steps.cache.outputs.folder }}
        key: ${{ steps.cache.outputs.key }}

    - name: Comment
      if: inputs.comment == 'true' && github.event.pull_request.number
      shell: bash
      env:
        TOKEN: ${{ inputs.token }}
        CONFIG: ${{ inputs.config }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
        OUT: ${{ steps.check.outputs.folder }}
      run: node "$GITHUB_ACTION_PATH/dist/commands/check/action/main.js"

    - name: Give the verdict
      shell: bash
      env:
        CODE: ${{ steps.check.outputs.exit-code }}
      run: exit "$CODE"
