import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { auditSchema, reportSchema } from '../../scripts/report-schema.js';
import { AUDIT_SCHEMA_FILE } from '../../src/commands/report.js';
import { AdvisorError, formatHtml, formatReport, readReport, writeReport } from '../../src/index.js';
import { diffReports } from '../../src/report/diff.js';
import { advisor } from '../support/cli.js';
import { containing, expectPresentable, failureOf, inFolder } from '../support/project.js';
import { objectionsTo, publishedSchema, storedReport, VERSION_1 } from '../support/reports.js';

const json = readFileSync(join(VERSION_1, 'evaluate.json'), 'utf8');
const edited = (edit) => JSON.stringify({ ...JSON.parse(json), ...edit });
const reading = (content) => inFolder({ 'report.json': content }, (root) => readReport(root));

test('the published JSON Schema is current; if not, run npm run schema', () => {
  expect(publishedSchema).toEqual(JSON.parse(JSON.stringify(reportSchema())));
  expect(JSON.parse(readFileSync(AUDIT_SCHEMA_FILE, 'utf8'))).toEqual(
    JSON.parse(JSON.stringify(auditSchema())),
  );
});

describe.each(['evaluate', 'suggest'])('a version 1 report of %s', (name) => {
  const file = join(VERSION_1, `${name}.json`);

  test('comes out whole as JSON, gaining only its kind, and with the figures of its candidates in Markdown', async () => {
    const shown = async (format) => (await advisor(['report', file, '--format', format])).stdout;
    const verdictsIn = (markdown) => markdown.match(/^\| [\w-]+ \| (?:pass|fail|invalid) \|.*/gm);
    expect(storedReport(name)).not.toHaveProperty('kind');
    expect(await shown('json')).toBe(
      readFileSync(file, 'utf8').replace(/\n}\n$/, `,\n  "kind": "${name}"\n}\n`),
    );
    expect(verdictsIn(await shown('markdown'))).toEqual(
      verdictsIn(readFileSync(join(VERSION_1, `${name}.md`), 'utf8')),
    );
  });

  test('is shown in the terminal and as a page', async () => {
    const report = await readReport(file);
    expect(formatReport(report, 'text')).toContain(`Recommended: ${report.recommendation.candidate}`);
    await expectPresentable(report);
  });

  test('is formatted and written the same when the caller has parsed it', async () => {
    const parsed = Object.freeze(storedReport(name));
    const read = await readReport(file);
    expect(formatReport(parsed, 'text')).toBe(formatReport(read, 'text'));
    expect(formatReport(parsed, 'text', { verbose: true }).includes('As the table grows')).toBe(
      name === 'suggest',
    );
    await inFolder({}, async (folder) => {
      await writeReport(parsed, folder);
      const written = (ending) => readFileSync(join(folder, `report.${ending}`), 'utf8');
      expect(written('json')).toBe(readFileSync(file, 'utf8'));
      expect(written('md')).toBe(formatReport(read, 'markdown'));
      expect(written('html')).toBe(await formatHtml(read));
    });
  });
});

test.each([
  ['lint', { queries: [] }, 'No findings'],
  [
    'generate',
    {
      outcome: 'no-migration',
      candidate: 'baseline',
      report: 'r',
      files: [],
      migration: [],
      application: [],
      notes: [],
    },
    'No migration is needed',
  ],
  [
    'check',
    {
      outcome: 'unchanged',
      base: { ref: 'main', commit: 'abc' },
      queries: [],
      slices: [],
      corpora: [],
      command: '',
    },
    'no input has changed',
  ],
])('the JSON of %s is still formatted without a kind', (kind, fields, words) => {
  const parsed = { version: 1, findings: [], caveats: [], ...fields };
  for (const format of ['text', 'markdown']) {
    expect(formatReport(parsed, format)).toContain(words);
    expect(formatReport(parsed, format)).toBe(formatReport({ ...parsed, kind }, format));
  }
});

test('the earliest reports, which have no price, still open', async () => {
  const report = await reading(
    JSON.stringify(JSON.parse(json), (key, value) => (key === 'price' ? undefined : value)),
  );
  expect(formatReport(report, 'markdown')).not.toContain('The price');
  await expectPresentable(report);
});

test("a later release's fields are kept", async () => {
  expect(await reading(edited({ later: { a: 1 } }))).toMatchObject({ later: { a: 1 } });
});

test.each([
  ['a BOM and CRLF', `\uFEFF${json.replaceAll('\n', '\r\n')}`],
  ["PowerShell's UTF-16", Buffer.from(`\uFEFF${json}`, 'utf16le')],
])('a report with %s reads the same', async (_, content) => {
  expect(await reading(content)).toEqual({ ...JSON.parse(json), kind: 'evaluate' });
});

test.each([
  ['cut short', json.slice(0, 5000), 'not JSON, or it was cut short'],
  ['of lint', '{"version":1,"findings":[]}', 'not the report of an evaluation'],
  ['null', 'null', 'not the report of an evaluation'],
  ['of a later format', edited({ version: 2 }), 'of version 2'],
  ['without its bars', edited({ bars: undefined }), "must have required property 'bars'"],
  ['with no baseline', edited({ candidates: [] }), 'candidates must NOT have fewer than 1'],
  ['with half a search', edited({ search: storedReport('suggest').search }), 'damaged'],
  ['of suggest, with no search', edited({ kind: 'suggest' }), 'must have required property'],
  ['nested without end', `{"a":${'['.repeat(1e5)}${']'.repeat(1e5)}}`, 'limit of 32 levels'],
])('a file that is %s is refused', async (_, content, message) => {
  expect(await failureOf(reading(content))).toMatchObject({
    message: containing(message),
    file: containing('report.json'),
  });
});

test('whatever the schema accepts can be shown', async () => {
  const original = storedReport('suggest');
  const pathsIn = (value) =>
    Object.entries(typeof value === 'object' ? (value ?? {}) : {}).flatMap(([key, inner]) => [
      [key],
      ...pathsIn(inner).map((path) => [key, ...path]),
    ]);
  const damage = fc.tuple(
    fc.constantFrom(...pathsIn(original)),
    fc.constantFrom(undefined, null, 0, -1, 1e300, '', [], {}),
  );
  await fc.assert(
    fc.asyncProperty(damage, async ([path, value]) => {
      const copy = structuredClone(original);
      path.slice(0, -1).reduce((inner, key) => inner[key], copy)[path.at(-1)] = value;
      const report = JSON.parse(JSON.stringify(copy));
      fc.pre(objectionsTo(report).length === 0);
      const texts = [
        formatReport(report, 'text'),
        formatReport(report, 'markdown'),
        await formatHtml(report),
        formatReport(diffReports(original, report), 'text'),
      ];
      expect(texts).not.toContain('');
    }),
    { seed: Number(process.env.PROPERTY_SEED ?? 1), numRuns: Number(process.env.PROPERTY_RUNS ?? 60) },
  );
});

test('--out takes the format from the ending, and never overwrites what it reads', () =>
  inFolder({ 'run/report.json': json }, async (cwd) => {
    expect(await advisor(['report', 'run', '--out', 'page.HTML'], { cwd })).toMatchObject({
      status: 0,
      stdout: '',
    });
    expect(readFileSync(join(cwd, 'page.HTML'), 'utf8')).toMatch(/^<!doctype html>/);

    const refused = await advisor(['report', 'run', '--format', 'html', '--out', 'run/report.json'], { cwd });
    expect(refused).toMatchObject({ status: 2, stderr: containing('would be overwritten') });
    expect(readFileSync(join(cwd, 'run/report.json'), 'utf8')).toBe(json);
    await expect(readReport(join(cwd, 'missing.json'))).rejects.toBeInstanceOf(AdvisorError);
  }));
