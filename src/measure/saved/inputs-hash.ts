// One hash of all that a build's figures depend on, but for its own luck.
import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { ServerContext } from '../runner/runner.js';
import { serverTraits, type RunConditions } from '../servers.js';

const CODE = fileURLToPath(new URL('../..', import.meta.url));

let codeHash: string | undefined;

export async function hashBuildInputs(
  { prepared, corpora }: ServerContext,
  { provenance, digest }: RunConditions,
): Promise<string> {
  const { project, queries, seed } = prepared;
  const rows = [];
  for (const corpus of corpora) rows.push(await corpus.fingerprint());
  const { engine, profile } = provenance;
  const inputs = {
    ...{ engine, profile, seed, rows, code: (codeHash ??= hashCode()), server: serverTraits(provenance) },
    files: project.inputs,
    candidates: project.candidates.map(({ name }) => name),
    statements: queries.map(({ source, fallback }) => [source.text, fallback?.text]),
    schema: digest,
  };
  return createHash('sha256').update(JSON.stringify(inputs)).digest('hex');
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
