// Each folder is a small project with one fault, or a healthy statement that looks like one.
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { AdvisorError, evaluate, lint } from '../../src/index.js';
import { onFastestEngine } from '../support/engines.js';
import { checkChange } from '../support/git.js';
import { candidateOf, findingsOf, inFolder } from '../support/project.js';

const read = (name, file) => readFileSync(join(import.meta.dirname, name, file), 'utf8');
const CASES = readdirSync(import.meta.dirname, { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => [name, JSON.parse(read(name, 'expected.json'))]);

/** The files under a folder, by their paths from it. */
function filesIn(...parts) {
  const folder = join(import.meta.dirname, ...parts);
  return Object.fromEntries(
    readdirSync(folder, { recursive: true })
      .filter((file) => !file.startsWith('head') && statSync(join(folder, file)).isFile())
      .map((file) => [file, readFileSync(join(folder, file), 'utf8')]),
  );
}

/** For `check`, the folder is the base, and its `head` is laid over it. */
function runCase(name, command, engine) {
  if (command === 'check') return checkChange(filesIn(name), filesIn(name, 'head'), {}, engine);
  const options = { ...engine, config: join(import.meta.dirname, name, 'advisor.yaml') };
  return command === 'lint' ? lint(options) : evaluate({ ...options, builds: 1 });
}

onFastestEngine('the case', (engine) => {
  test.each(CASES)('%s', async (name, expected) => {
    const {
      command,
      exit = [0, 1],
      reports = [],
      absent = [],
      mentions = [],
      healthy,
      passes = {},
    } = expected;
    const exits = [exit].flat();
    const report = await runCase(name, command, engine).catch((error) => error);
    if (report instanceof Error) {
      if (!exits.includes(2)) throw report;
      expect(report).toBeInstanceOf(AdvisorError);
      for (const words of mentions) expect(report.message).toContain(words);
      return;
    }

    const own = command === 'check' ? report.findings : findingsOf(report, 'baseline');
    const raised = own.filter(({ severity }) => severity !== 'note');
    const has = (rules) => raised.some(({ rule }) => rules.split('|').includes(rule));
    if (healthy) expect(raised).toEqual([]);
    expect(reports.filter(has)).toEqual(reports);
    expect(absent.filter(has)).toEqual([]);
    for (const words of mentions) expect(JSON.stringify(raised)).toContain(words);
    for (const [candidate, should] of Object.entries(passes)) {
      expect([candidate, candidateOf(report, candidate).verdict === 'pass']).toEqual([candidate, should]);
    }
    const isFine =
      command === 'evaluate'
        ? report.recommendation.candidate !== null
        : raised.every(({ severity }) => severity !== 'error');
    expect(exits).toContain(isFine ? 0 : 1);
  });
});

onFastestEngine('on generated rows alone, the case', (engine) => {
  const corpora = {
    adversarial: { kind: 'adversarial', inScope: 300, decoys: 600 },
    realistic: { kind: 'realistic', rows: 600, scopes: 5 },
  };

  const measured = CASES.filter(
    ([name, { command, exit }]) =>
      command === 'evaluate' &&
      ![exit].flat().includes(2) &&
      existsSync(join(import.meta.dirname, name, 'schema.sql')),
  );

  test.each(measured)('%s', async (name) => {
    const files = {
      'advisor.yaml': stringify({ ...parse(read(name, 'advisor.yaml')), corpora }),
      'schema.sql': read(name, 'schema.sql'),
      'recall.sql': read(name, 'recall.sql'),
      'candidates/exact.sql': 'SET LOCAL enable_indexscan = off;',
    };
    const report = await inFolder(files, (root) =>
      evaluate({ ...engine, config: join(root, 'advisor.yaml'), builds: 1 }),
    );
    expect(report.candidates).toMatchObject([{ verdict: 'fail' }, { verdict: 'pass', recall: 1, fill: 1 }]);
  });
});
