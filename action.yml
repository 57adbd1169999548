name: advisor check
description: Fails a pull request that loses a pgvector index or starves a tenant, and says why in one comment.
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
    description: Whether to show the values that are read from a live database, and not their stand-ins.
    default: 'false'
  token:
    description: The token to comment with. Only the comment step is given it.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: 0 for no regression, 1 for a regression, and 2 where it could not measure.
    value: ${{ steps.check.outputs.exit-code }}
  folder:
    description: The folder that holds check.json, check.md, check.sarif and check.xml.
    value: ${{ steps.check.outputs.folder }}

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
            echo "::error title=advisor::Migrations are code, and $EVENT could run a fork's with this repository's secrets. Run the workflow on pull_request."
            exit 2
            ;;
        esac

    - name: Install advisor
      shell: bash
      run: node "$GITHUB_ACTION_PATH/scripts/setup.js"

    - name: Check
      id: check
      shell: bash
      env:
        BASE: ${{ inputs.base || github.event.merge_group.base_sha }}
        CONFIG: ${{ inputs.config }}
        SERVER: ${{ inputs.server }}
        NAMES: ${{ inputs.names == 'true' && '--names' || '' }}
      run: |
        base="${BASE:-${GITHUB_BASE_REF:+origin/$GITHUB_BASE_REF}}"
        if [ -z "$base" ]; then
          echo "::error title=advisor::This event has no pull request, so give the action a base."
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
