// Each folder is a small project with one fault, or a healthy statement that looks like one.
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { evaluate, lint } from '../../src/index.js';
import { onEachEngine, onFastestEngine } from '../support/engines.js';
import { findingsOf, inFolder } from '../support/project.js';

const read = (name, file) => readFileSync(join(import.meta.dirname, name, file), 'utf8');
const CASES = readdirSync(import.meta.dirname, { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .map(({ name }) => [name, JSON.parse(read(name, 'expected.json'))]);

onEachEngine('the case', (engine) => {
  test.each(CASES)(
    '%s',
    async (name, { command, exit, reports = [], absent = [], mentions = [], healthy }) => {
      const options = { ...engine, config: join(import.meta.dirname, name, 'advisor.yaml') };
      const report = await (command === 'lint' ? lint(options) : evaluate({ ...options, builds: 1 }));
      const raised = findingsOf(report, 'baseline').filter(({ severity }) => severity !== 'note');
      const rules = raised.map(({ rule }) => rule);

      expect(rules).toEqual(healthy ? [] : expect.arrayContaining(reports));
      expect(rules.filter((rule) => absent.includes(rule))).toEqual([]);
      for (const words of mentions) expect(JSON.stringify(raised)).toContain(words);
      const isFine =
        command === 'lint'
          ? raised.every(({ severity }) => severity !== 'error')
          : report.recommendation.candidate !== null;
      if (exit !== undefined) expect(isFine).toBe(exit === 0);
    },
  );
});

onFastestEngine('on generated rows alone, the case', (engine) => {
  const corpora = {
    adversarial: { kind: 'adversarial', inScope: 300, decoys: 600 },
    realistic: { kind: 'realistic', rows: 600, scopes: 5 },
  };

  test.each(CASES.filter(([, { command }]) => command === 'evaluate'))('%s', async (name) => {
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
