// Installs the package as a user would, and uses it from an empty folder. This needs the npm registry.
// @module-tag slow
import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { sendSearches, STARVED, useAuditServer, verdicts } from '../audit/support.js';
import { COMMAND, readCaptured, script, SEARCH } from '../capture/support.js';
import { ROOT } from '../support/cli.js';
import { pgBin } from '../support/engines.js';
import { edit, git, startRepository } from '../support/git.js';
import { runProgram, succeeded } from '../support/production.js';
import { makeFolder, projectFiles, schemaSql } from '../support/project.js';

const INSTALL_MS = 600_000;
const { devDependencies } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
const TYPESCRIPT = ['typescript', '@types/node'].map((name) => `${name}@${devDependencies[name]}`);

const PROJECT = projectFiles({
  config: { schema: { migrations: 'migrations' } },
  candidates: { fallback: '-- advisor: fallback exact', futile: 'SET LOCAL hnsw.ef_search = 50;' },
  files: {
    'package.json': '{ "private": true, "type": "module" }',
    'migrations/1_notes.sql': schemaSql(),
    'migrations/2_seen.ts': `import { PgLiteral, type MigrationBuilder } from 'node-pg-migrate';
export function up(pgm: MigrationBuilder): void {
  pgm.addColumn('notes', { seen: { type: 'timestamptz', default: PgLiteral.create('now()') } });
}`,
    'consumer.ts': `import { createRequire } from 'node:module';
import { formatReport, lint, type LintReport, type Verdict } from 'advisor';

// @ts-expect-error If the types were lost, this would pass.
export const verdict: Verdict = 'splendid';

const report: LintReport = await lint({ config: 'advisor.yaml' });
const require = createRequire(import.meta.url);
console.log(formatReport(report, 'text'));
console.log(['advisor', 'report'].map((name) => typeof require(\`advisor/\${name}.schema.json\`).$schema).join());`,
  },
});

/** Without the checkout's own programs, which npm test puts on the PATH. */
function run(cwd, program, ...args) {
  const path = process.env.PATH.split(delimiter).filter((folder) => !folder.startsWith(ROOT));
  const env = { PATH: path.join(delimiter), ADVISOR_SERVER_URL: '', NO_COLOR: '1', COLUMNS: '' };
  return runProgram(program, args, { cwd, env });
}

describe('the package', () => {
  let scratch, source, packed;

  // From a copy, since packing builds, and other tests are running from dist/.
  beforeAll(async () => {
    scratch = makeFolder({});
    source = join(scratch, 'source');
    for (const file of git(ROOT, 'ls-files', '-z', '--cached', '--others', '--exclude-standard').split(
      '\0',
    )) {
      if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(source, file));
    }
    startRepository(source);
    edit(source, { 'dist/stale.js': '', 'dist/gone/stale.d.ts': '' });
    const result = await run(source, 'npm', 'pack', '--json', '--prefer-offline');
    succeeded(result);
    [packed] = JSON.parse(result.stdout);
  }, INSTALL_MS);
  afterAll(() => rmSync(scratch, { recursive: true, force: true }));

  test('holds the built code, the schemas, the manual and the licence, and nothing else', () => {
    const tracked = git(source, 'ls-files').split('\n');
    const code = tracked
      .filter((file) => /^src\/(?!commands\/check\/action\/).*(?<!\.d)\.ts$/.test(file))
      .flatMap((file) => ['.js', '.d.ts'].map((ending) => `dist/${file.slice(4, -3)}${ending}`));
    const manual = tracked.filter((file) => /^docs\/[^/]+\.md$/.test(file));
    const rest = [
      'LICENSE',
      'README.md',
      'CHANGELOG.md',
      'package.json',
      'advisor.schema.json',
      'audit.schema.json',
      'report.schema.json',
    ];
    expect(packed.files.map(({ path }) => path).sort()).toEqual([...code, ...manual, ...rest].sort());
  });

  describe('once installed', () => {
    const roots = {};
    const npx = (root, ...args) => run(root, 'npx', '--no', '--', ...args);

    async function install(name, ...specs) {
      const root = (roots[name] = join(scratch, name));
      mkdirSync(root);
      edit(root, PROJECT);
      succeeded(await run(root, 'npm', 'install', '--prefer-offline', '--no-audit', ...specs));
    }
    beforeAll(async () => {
      await install('the tarball', join(source, packed.filename), ...TYPESCRIPT);
      await install('a git URL', `git+${pathToFileURL(source)}`);
    }, INSTALL_MS);

    test('has the same files from a git URL as from the tarball', () => {
      const [fromTarball, fromGit] = Object.values(roots).map((root) =>
        packed.files.map(({ path }) => readFileSync(join(root, 'node_modules/advisor', path), 'utf8')),
      );
      expect(fromGit).toEqual(fromTarball);
    });

    test.each(['the tarball', 'a git URL'])(
      'from %s, evaluates the candidates and writes its report',
      async (name) => {
        const root = roots[name];
        const result = await npx(root, 'advisor', 'evaluate', 'candidates/', '--builds', '1');
        succeeded(result);
        expect(result.stdout).toContain('Recommended: fallback');

        const folder = join(root, 'reports', readdirSync(join(root, 'reports'))[0]);
        const { candidates } = JSON.parse(readFileSync(join(folder, 'report.json'), 'utf8'));
        expect(Object.fromEntries(candidates.map(({ name, verdict }) => [name, verdict]))).toEqual({
          baseline: 'fail',
          fallback: 'pass',
          futile: 'fail',
        });
        expect(readdirSync(folder)).toEqual(['report.html', 'report.json', 'report.md']);
        for (const file of readdirSync(folder)) {
          expect(readFileSync(join(folder, file), 'utf8')).toContain('futile');
        }
      },
    );

    test.each(['the tarball', 'a git URL'])('from %s, captures a search', async (name) => {
      const root = join(roots[name], 'application');
      edit(root, script('await db.query(NOTES); await search(db)'));
      succeeded(await npx(root, 'advisor', 'capture', '--', ...COMMAND));
      expect(readCaptured(root).queries.map(({ text }) => text)).toEqual([expect.stringContaining(SEARCH)]);
    });

    describe.skipIf(!pgBin)('with a live database', () => {
      const { database } = useAuditServer();

      test.each(['the tarball', 'a git URL'])('from %s, audits it', async (name) => {
        const live = await database();
        await sendSearches(live);
        const root = join(roots[name], 'audited');
        mkdirSync(root);
        const result = await npx(root, 'advisor', 'audit', '--url', live.url(), '--format', 'json');
        expect([result.status, verdicts(JSON.parse(result.stdout))]).toEqual([1, STARVED]);
      });
    });

    test('is a library whose types check', async () => {
      const root = roots['the tarball'];
      const strict = [
        '--strict',
        '--skipLibCheck',
        'false',
        '--types',
        'node',
        '--target',
        'es2022',
        '--lib',
        'es2022',
      ];
      const tsc = (...flags) => npx(root, 'tsc', ...strict, ...flags, 'consumer.ts', 'migrations/2_seen.ts');
      succeeded(await tsc('--module', 'preserve', '--moduleResolution', 'bundler', '--noEmit'));
      succeeded(await tsc('--module', 'nodenext', '--outDir', 'built'));

      const result = await run(root, process.execPath, 'built/consumer.js');
      succeeded(result);
      expect(result.stdout).toMatch(/recall can use notes_hnsw[^]+\nstring,string\n$/);
    });
  });
});
