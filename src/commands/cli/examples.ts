export interface HelpExample {
  readonly purpose: string;
  /** What follows `advisor`. */
  readonly line: string;
}

/** A command's help shows all of its own, and the program's help the first of each. */
export const EXAMPLES: Readonly<Partial<Record<string, readonly HelpExample[]>>> = {
  init: [
    { purpose: 'Write a first advisor.yaml for the project in this folder', line: 'init' },
    { purpose: 'Do that for one service of a monorepo', line: 'init --config services/api/advisor.yaml' },
  ],
  lint: [
    { purpose: 'Find the statements that cannot use their vector index', line: 'lint' },
    { purpose: 'Give the findings to a script', line: 'lint --format json' },
  ],
  evaluate: [
    { purpose: 'Measure the schema as it is, and each fix in a folder', line: 'evaluate candidates/' },
    { purpose: 'Take a quick look, on few rows and one build', line: 'evaluate --profile smoke' },
    {
      purpose: 'Measure on a throwaway server, and go on from where an earlier run stopped',
      line: 'evaluate --server postgres://postgres@localhost/postgres --resume',
    },
  ],
  suggest: [
    { purpose: 'Search for a fix, and write it to candidates/suggested/', line: 'suggest' },
    { purpose: 'Take the best that can be found in five minutes', line: 'suggest --budget 5m' },
  ],
  generate: [
    { purpose: "Write the migration for the newest report's recommendation", line: 'generate' },
    { purpose: 'Print the migration for another candidate', line: 'generate partial-hnsw --dry-run' },
    {
      purpose: 'Write a script for psql into a folder of its own',
      line: 'generate --as psql --out changes/',
    },
  ],
  check: [
    { purpose: 'Fail if this branch makes a search worse', line: 'check --base origin/main' },
    {
      purpose: 'Also keep the result as JSON, Markdown, SARIF and JUnit',
      line: 'check --base origin/main --out results/',
    },
  ],
  report: [
    { purpose: 'Make the page of a stored report', line: 'report reports/example --out report.html' },
    { purpose: 'Show what changed between two runs', line: 'report before/report.json after/report.json' },
  ],
  replay: [
    { purpose: "Print the SQL and the plan of the baseline's first probe", line: 'replay' },
    {
      purpose: 'Replay a probe that report.html names',
      line: 'replay partial-hnsw --corpus typical --probe 7 --forced',
    },
  ],
};
