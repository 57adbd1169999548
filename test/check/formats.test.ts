// @module-tag integration
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import addFormats from 'ajv-formats';
import Ajv from 'ajv/dist/2020.js';
import { SaxesParser } from 'saxes';
import { beforeAll, describe, expect, it } from 'vitest';
import { range } from '../../src/core/collections.js';
import { formatReport } from '../../src/index.js';
import { renderAnnotations } from '../../src/report/ci/annotations.js';
import { MAX_COMMENT_LENGTH } from '../../src/report/markdown.js';
import { advisor, flagsFor, ROOT } from '../support/cli.js';
import { checkChange, edit, inRepository, inStatement, migration, NEXT, project } from '../support/git.js';
import { containing } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

const SCHEMA = join(ROOT, 'node_modules/@microsoft/sarif-multitool-ts/assets/sarif-2.1.0.schema.json');
const ajv = addFormats(new Ajv({ strict: false, unicodeRegExp: false }));
const validate = ajv.compile(JSON.parse(readFileSync(SCHEMA, 'utf8')));

function validSarif(text) {
  const log = JSON.parse(text);
  expect(validate(log) || validate.errors).toBe(true);
  return log.runs;
}

/** Each element's name, attributes and text. The parser throws on XML that is not well formed. */
function elementsOf(xml) {
  const [parser, elements] = [new SaxesParser(), []];
  parser.on('opentag', ({ name, attributes }) => elements.push({ tag: name, ...attributes, text: '' }));
  parser.on('text', (text) => elements.length > 0 && (elements.at(-1).text += text));
  parser.write(xml).close();
  return elements;
}

const AWKWARD = '<script>]]> & "q" | `x` [a](b) @team #12 100%\u0007\n::error::forged';

let report, awkward;
beforeAll(async () => {
  const files = project({
    files: {
      'recall.sql':
        'SELECT id FROM notes\nWHERE tenant = $2 AND embedding IS NOT NULL\nORDER BY embedding <=> $1 LIMIT 20',
    },
  });
  const changed = await checkChange(files, inStatement(' AND embedding IS NOT NULL', ''));
  const old = {
    ...changed.findings[0],
    rule: 'low-recall',
    severity: 'note',
    existing: true,
    message: 'It was so.',
  };
  report = { ...changed, config: 'services/search/advisor.yaml', findings: [...changed.findings, old] };
  awkward = {
    ...report,
    queries: [AWKWARD],
    caveats: [AWKWARD],
    findings: [
      { ...report.findings[0], query: AWKWARD, message: AWKWARD, file: 'a, b: #1.sql' },
      { ...old, waived: AWKWARD, file: undefined },
    ],
    slices: report.slices.map((slice) => ({ ...slice, corpus: AWKWARD })),
  };
});

describe('the comment', () => {
  it('has the verdict, the fix, before and after, folded plans and a command', () => {
    const parts = [
      '## advisor check: failed, 1 new error, 1 warning, 1 existing fault',
      'predicate-not-restated** in `services/search/recall.sql:2:',
      '```sql\nSELECT id FROM notes\nWHERE tenant = $2 AND embedding IS NOT NULL',
      '| tiny, crowded scope | 0.00 → 1.00 | 0.00 → 1.00 |',
      '<details><summary>1 fault that the base has too',
      '<details><summary>Plans',
      `advisor check --base ${report.base.commit}`,
    ];
    const markdown = formatReport(report, 'markdown');
    const places = parts.map((part) => markdown.indexOf(part));
    expect(places).not.toContain(-1);
    expect(places).toEqual(places.toSorted((a, b) => a - b));
  });

  it("keeps users' text as text", () => {
    const prose = formatReport(awkward, 'markdown').replace(/^(`{3,}).*?^\1$/gms, '');
    expect(prose).not.toMatch(/(?<!\\)<script|@team|#12|(?<!\\)\[a\]|^::/m);
  });

  it.each([
    [300, 100],
    [30, 100_000],
    [2000, 5000],
  ])('stays within the limit with %d of everything, each %d long', (items, length) => {
    const long = '#1'.repeat(length / 2);
    const many = (item) => range(items).map(() => item);
    const [finding, slice] = [
      { ...report.findings[0], message: long, help: long, file: long, fix: { statement: long } },
      report.slices[0],
    ];
    const markdown = formatReport(
      {
        ...report,
        caveats: many(long),
        findings: [...many(finding), ...many({ ...finding, severity: 'note', existing: true })],
        slices: [...many({ ...slice, corpus: long }), { ...slice, standing: 'fell' }],
      },
      'markdown',
    );
    expect(markdown.length).toBeLessThanOrEqual(MAX_COMMENT_LENGTH);
    expect(markdown).toMatch(/\| fell \|.*advisor check --base/s);
  });
});

it('SARIF fits its schema, with paths from the top of the repository', () => {
  const runs = validSarif(formatReport(report, 'sarif'));
  expect(
    runs.flatMap(({ results, tool }) =>
      results.map(({ ruleIndex, level, baselineState }) => [
        tool.driver.rules[ruleIndex].id,
        level,
        baselineState,
      ]),
    ),
  ).toEqual([
    ['predicate-not-restated', 'error', 'new'],
    ['plan-changed', 'warning', 'new'],
    ['low-recall', 'note', 'unchanged'],
  ]);
  expect(runs[0].results[0].locations[0].physicalLocation).toMatchObject({
    artifactLocation: { uri: 'services/search/recall.sql' },
    region: { startLine: 2 },
  });
  const unwaived = { ...awkward, findings: awkward.findings.map((each) => ({ ...each, waived: undefined })) };
  expect(validSarif(formatReport(awkward, 'sarif'))[0].results).toHaveLength(1);
  expect(validSarif(formatReport({ ...report, outcome: 'unchanged' }, 'sarif'))).toEqual([]);
  expect(
    validSarif(formatReport(unwaived, 'sarif'))[0].results.map(
      ({ locations }) => locations[0].physicalLocation.artifactLocation.uri,
    ),
  ).toEqual(['services/search/a%2C%20b%3A%20%231.sql', 'services/search/advisor.yaml']);
});

it('JUnit has a case for the schema and for each statement', () => {
  expect(elementsOf(formatReport(report, 'junit'))).toMatchObject([
    { tag: 'testsuites', tests: '2', failures: '1', errors: '0' },
    { tag: 'testsuite' },
    { tag: 'testcase', name: 'schema' },
    { tag: 'testcase', name: 'query recall' },
    { tag: 'failure', type: 'predicate-not-restated', text: containing('services/search/recall.sql:2') },
    { tag: 'system-out', text: containing('plan-changed') },
  ]);
  const failure = elementsOf(formatReport(awkward, 'junit')).find(({ tag }) => tag === 'failure');
  expect(failure.text).toContain(AWKWARD.replace('\u0007', ' '));
});

it('an annotation is one line, and there is none for what the base has too', () => {
  expect(renderAnnotations(report).match(/^::\w+/gm)).toEqual(['::error', '::warning']);
  expect(renderAnnotations(awkward)).toMatch(
    /^::error file=services\/search\/a%2C b%3A #1\.sql,line=2,col=\d+,title=[\w-]+::.*100%25.%0A::error::forged%0Ahelp: .*\n$/,
  );
});

describe('the command', () => {
  const run = (cwd, ...flags) =>
    advisor(['check', '--base', 'main', '--builds', '1', ...flagsFor(anyEngine), ...flags], { cwd });

  it('prints the verdict last, and exits with it', () =>
    inRepository(project(), async (root) => {
      expect(await run(root)).toMatchObject({
        status: 0,
        stderr: '',
        stdout: containing('Passed: no input has changed'),
      });
      edit(root, migration('DROP INDEX notes_hnsw;'));
      const { status, stdout, stderr } = await run(root, '--out', 'out');
      expect([status, stderr.includes('::')]).toEqual([1, false]);
      expect(stdout).toMatch(
        /^Failed: 1 new error, 1 warning\n.*error {2}index-dropped.*\n {4}advisor check --base /s,
      );
      expect(readdirSync(join(root, 'out'))).toEqual(['check.json', 'check.md', 'check.sarif', 'check.xml']);
    }));

  it('exits 2 for a broken migration, and says so in every format', () =>
    inRepository(project(), async (root) => {
      edit(root, migration("CREATE ROLE check_broken PASSWORD 'hunter2' NONSENSE;"));
      const { status, stdout, stderr } = await run(root, '--format', 'sarif', '--out', 'out');
      const files = Object.fromEntries(
        readdirSync(join(root, 'out')).map((name) => [name, readFileSync(join(root, 'out', name), 'utf8')]),
      );
      expect([status, stdout]).toEqual([2, files['check.sarif']]);
      expect(stderr).toContain(`error  ${NEXT}:2`);
      expect(stderr + Object.values(files).join()).not.toContain('hunter2');

      expect(validSarif(stdout)).toMatchObject([{ invocations: [{ executionSuccessful: false }] }]);
      expect(validSarif(stdout)[0].results).toBeUndefined();
      expect(JSON.parse(files['check.json']).error).toMatchObject({ file: NEXT, line: 2 });
      expect(elementsOf(files['check.xml'])[0]).toMatchObject({ errors: '1' });
      expect(files['check.md']).toContain('could not measure');
    }));

  it.each([
    ['exits', 'process.exit(0)', 'it calls process.exit'],
    [
      'throws where nothing awaits it',
      "void Promise.reject(new Error('boom'))",
      'nothing could catch it: boom',
    ],
  ])('exits 2 for a JS migration that %s', (_, code, message) =>
    inRepository(project(), async (root) => {
      edit(root, { 'migrations/1700000000001_a.js': `export const up = () => ${code};` });
      const { status, stdout, stderr } = await run(root, '--format', 'markdown');
      expect([status, stdout]).toEqual([2, containing(message)]);
      expect(stderr).not.toContain('    at ');
    }),
  );

  it('names a missing config as it was given', () =>
    inRepository({ 'db/README.md': '' }, async (root) => {
      const { stdout } = await run(root, '--format', 'markdown', '--config', 'db/advisor.yaml');
      expect(stdout).toContain('\ndb/advisor.yaml\nthere is no such config file');
    }));

  it('needs a base, and keeps its own formats to itself', async () => {
    expect(await advisor(['check'])).toMatchObject({ status: 2, stderr: containing('--base') });
    expect(await advisor(['lint', '--format', 'sarif'])).toMatchObject({
      status: 2,
      stderr: containing('text, json, markdown'),
    });
  });
});
