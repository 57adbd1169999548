// Finds the command that runs the tests of the package that holds a search. It only names tests that exist.
import { existsSync } from 'node:fs';
import { basename, extname, join, posix } from 'node:path';
import { attempt, escapeRegExp } from '../../core/index.js';
import { fileRef, isTestFile, readMatchingFiles } from '../../project/index.js';
import type { Source } from '../../sql/index.js';
import { dependsOn, foldersUpFrom, packagesAbove, type Package } from './packages.js';
import { findPythonPrefix, findScriptCommand, quotePath, type FolderCommand } from './shell.js';

/** A package that has tests in some language. */
interface TestedPackage {
  /** The absolute path of its folder. */
  readonly folder: string;
  /** The paths of its files, from that folder. */
  readonly files: readonly string[];
  readonly tests: readonly Source[];
  /** The text of the manifest with this name, or the empty string if there is none. */
  readonly manifest: (name: string) => string;
}

interface Stack {
  readonly extensions: readonly string[];
  /** What a file contains if it holds a test. */
  readonly test: RegExp;
  /** Whether a test can be in any source file, and not only in one that is named for tests. */
  readonly hasInlineTests?: boolean;
  readonly command: (tested: TestedPackage) => string | undefined;
}

/** Unit tests often mock the database, so the scripts that are likelier to reach it come first. */
const TEST_SCRIPTS = [/^test[:-](?:integration|int|db)$/, /^test$/, /^test[:-](?:run|ci|unit|e2e)$/];

const STACKS: readonly Stack[] = [
  {
    extensions: ['js', 'jsx', 'mjs', 'cjs', 'ts', 'tsx', 'mts', 'cts', 'vue', 'svelte', 'astro'],
    test: /\b(?:test|it|describe)(?:\.\w+)?\s*\(/,
    command: javascriptCommand,
  },
  { extensions: ['py'], test: /^\s*(?:async\s+)?def test/m, command: pythonCommand },
  {
    extensions: ['rb', 'rake'],
    test: /^\s*(?:it|test|def test_|(?:RSpec\.)?describe)/m,
    command({ tests, files, manifest }) {
      if (!manifest('Gemfile')) return undefined;
      if (tests.some(({ file }) => file.endsWith('_spec.rb'))) return 'bundle exec rspec';
      if (files.includes('bin/rails')) return 'bin/rails test';
      return files.includes('Rakefile') ? 'bundle exec rake test' : undefined;
    },
  },
  // Without -count=1, Go would repeat a cached result and send no search.
  { extensions: ['go'], test: /^func Test/m, command: withManifest('go.mod', 'go test -count=1 ./...') },
  {
    extensions: ['rs'],
    test: /#\[(?:\w+::)?test\b/,
    hasInlineTests: true,
    command: withManifest('Cargo.toml', 'cargo test'),
  },
  { extensions: ['ex', 'exs'], test: /^\s*test "/m, command: withManifest('mix.exs', 'mix test') },
  { extensions: ['java', 'kt', 'scala', 'groovy'], test: /@(?:Parameterized)?Test\b/, command: jvmCommand },
  {
    extensions: ['cs'],
    test: /\[(?:Fact|Theory|Test|TestCase|TestMethod)\b/,
    hasInlineTests: true,
    command({ files }) {
      const project = files.find((file) => /^[^/]+\.csproj$/.test(file));
      return project && `dotnet test ${quotePath(project)}`;
    },
  },
  {
    extensions: ['php'],
    test: /function test|#\[Test\]|@test\b|^(?:it|test)\(/m,
    command({ files, manifest }) {
      if (files.includes('artisan')) return 'php artisan test';
      const runner = /"(?:pestphp|phpunit)\/(pest|phpunit)"/.exec(manifest('composer.json'))?.[1];
      return runner && `composer exec ${runner}`;
    },
  },
];

/**
 * Finds the tests that may reach the search in a file: those of its package, or else those of a package that depends
 * on it or holds it.
 */
export async function findTestCommand(
  root: string,
  searchFile: string,
  packages: readonly Package[],
): Promise<FolderCommand | undefined> {
  const own = packages.find(({ files }) => files.includes(searchFile));
  if (!own) return undefined;
  const hasExtension = (file: string, { extensions }: Stack) => extensions.includes(extname(file).slice(1));
  // A search in an SQL file can be sent from any language.
  const matching = STACKS.filter((stack) => hasExtension(searchFile, stack));
  const dependents = packages.filter((each) => each !== own && dependsOn(each, own));

  const above = packagesAbove(own, packages);
  // The tests of a folder above are about something else, unless they import from this package.
  const importsOwn = new RegExp(
    String.raw`\b(?:import|from|require)[\s('"]+(?:[\w.-]+/)*${escapeRegExp(basename(own.folder))}[\s./'"]`,
  );

  for (const each of [own, ...dependents, ...above]) {
    const { folder, files, manifests } = each;
    const isUnrelated = above.includes(each) && !dependents.includes(each) && own.manifests.length > 0;
    for (const stack of matching.length > 0 ? matching : STACKS) {
      const named = files.filter(
        (file) => hasExtension(file, stack) && (stack.hasInlineTests ?? isTestFile(file)),
      );
      const tests = await readMatchingFiles(root, named, stack.test);
      if (!tests.some(({ text }) => !isUnrelated || importsOwn.test(text))) continue;
      const line = stack.command({
        folder,
        files: files.map((file) => fileRef(folder, join(root, file)).file),
        tests,
        manifest: (name) => manifests.find(({ file }) => basename(file) === name)?.text ?? '',
      });
      if (line) return { folder: fileRef(root, folder).file, line };
    }
  }
  return undefined;
}

function withManifest(name: string, line: string): Stack['command'] {
  return ({ manifest }) => (manifest(name) ? line : undefined);
}

function javascriptCommand({ folder, tests, manifest }: TestedPackage): string | undefined {
  const scripts = attempt(() =>
    Object.entries((JSON.parse(manifest('package.json')) as { scripts: object }).scripts),
  );
  const real = (scripts ?? []).filter(([, line]) => !/no test specified|^echo [^&;|]*$/.test(String(line)));
  const [script] = TEST_SCRIPTS.flatMap((pattern) => real.filter(([name]) => pattern.test(name)));
  if (script) return findScriptCommand(folder, script[0]);

  const uses = (sign: string) => tests.some(({ text }) => text.includes(sign));
  if (uses('bun:test')) return 'bun test';
  if (uses('Deno.test')) return 'deno test --allow-all';
  if (manifest('package.json').includes('"vitest"')) return 'npx --no vitest run';
  if (manifest('package.json').includes('"jest"')) return 'npx --no jest';
  return uses('node:test') ? 'node --test' : undefined;
}

function pythonCommand({ folder, files, tests, manifest }: TestedPackage): string {
  const prefix = findPythonPrefix(folder);
  const usesPytest =
    files.some((file) => /(?:^|\/)(?:pytest\.ini|conftest\.py)$/.test(file)) ||
    ['pyproject.toml', 'requirements.txt', 'Pipfile'].some((name) => manifest(name).includes('pytest')) ||
    tests.some(({ text }) => /\bpytest\b|^(?:async )?def test/m.test(text));
  if (usesPytest) return `${prefix}pytest`;

  const manage = files.find((file) => posix.basename(file) === 'manage.py');
  if (manage === undefined) return `${prefix}python -m unittest discover`;
  // Django looks for tests below the current folder, so it must run where manage.py is.
  const cd = manage === 'manage.py' ? '' : `cd ${quotePath(posix.dirname(manage))} && `;
  return `${cd}${prefix}python manage.py test`;
}

function jvmCommand({ folder, manifest }: TestedPackage): string | undefined {
  const program = (wrapper: string, otherwise: string) => {
    const home = foldersUpFrom(folder).find((each) => existsSync(join(each, wrapper)));
    return home ? quotePath(fileRef(folder, join(home, wrapper)).file) : otherwise;
  };
  if (manifest('pom.xml')) {
    // A module is built from its parent, so that the modules that it depends on are built too.
    const isModule = manifest('pom.xml').includes('<parent>') && existsSync(join(folder, '../pom.xml'));
    const reactor = isModule ? ` -f ../pom.xml -pl ${quotePath(basename(folder))} -am` : '';
    return `${program('mvnw', 'mvn')}${reactor} test`;
  }
  // Without cleanTest, Gradle would skip tests that it thinks are up to date.
  const isGradle = manifest('build.gradle') || manifest('build.gradle.kts');
  return isGradle ? `${program('gradlew', 'gradle')} cleanTest test` : undefined;
}
