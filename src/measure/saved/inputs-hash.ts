// One hash of all that a build's figures depend on, but for its own luck.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Provenance } from '../../report/report.js';
import type { Station } from '../schedule.js';
import { traitsOf } from '../servers.js';

const CODE = fileURLToPath(new URL('../..', import.meta.url));
/** They differ from one database to the next. */
const OIDS = new Set(['oid', 'table', 'root', 'parent', 'partitions', 'storage']);

let codeHash: string | undefined;

/** The catalog stands for whatever a command, a live schema or a JS migration read beside the project's files. */
export async function inputsHash({ groundwork, corpora }: Station, provenance: Provenance): Promise<string> {
  const { project, schema, queries, seed } = groundwork;
  const rows = [];
  for (const corpus of corpora) rows.push(await corpus.fingerprint());
  const { engine, profile } = provenance;
  const inputs = {
    ...{ engine, profile, seed, rows, code: (codeHash ??= hashCode()), server: traitsOf(provenance) },
    files: project.inputs,
    candidates: project.candidates.map(({ name }) => name),
    statements: queries.map(({ source, fallback }) => [source.text, fallback?.text]),
    schema: [schema.catalog, schema.storedSettings],
  };
  const text = JSON.stringify(inputs, (key, value: unknown) =>
    OIDS.has(key) && isNumeric(value) ? undefined : value,
  );
  return createHash('sha256').update(text).digest('hex');
}

function isNumeric(value: unknown): boolean {
  return [value].flat().every((each) => typeof each === 'number');
}

/** Two checkouts can have one version number. */
function hashCode(): string {
  const files = readdirSync(CODE, { recursive: true, encoding: 'utf8' }).filter((name) =>
    /(?<!\.d)\.[jt]s$/.test(name),
  );
  return files
    .sort()
    .reduce((hash, name) => hash.update(readFileSync(join(CODE, name))), createHash('sha256'))
    .digest('hex');
}
