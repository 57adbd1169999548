// Finds the command that runs the tests of the package that holds a search. It only names tests that capture
// is likely to hear.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { basename, extname, join, posix } from 'node:path';
import { attempt, escapeRegExp, unique } from '../../core/index.js';
import { fileRef, isTestFile, readMatchingFiles } from '../../project/index.js';
import type { Source } from '../../sql/index.js';
import {
  declaredNames,
  dependsOn,
  findRepositoryTop,
  foldersUpFrom,
  packagesAbove,
  type Package,
} from './packages.js';
import type { SearchPlace } from './search-callers.js';
import { findPythonPrefix, findScriptCommand, quotePath, type FolderCommand } from './shell.js';
import { findObstacle, mostTelling, type Obstacle } from './test-evidence.js';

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
  /** Whether the package has a framework that gives every test the database. */
  readonly alwaysUsesDatabase?: (tested: TestedPackage) => boolean;
  readonly command: (tested: TestedPackage) => string | undefined;
}

/** Unit tests often mock the database, so the scripts that are likelier to reach it come first. */
const TEST_SCRIPTS = [/^test[:-](?:integration|int|db)$/, /^test$/, /^test[:-](?:run|ci|unit|e2e)$/];

/** The files outside the tests' folders that set up a run of the tests. */
const RUNNER_SETTINGS =
  /(?:^|\/)(?:(?:vitest|jest)[\w.-]*\.(?:config|setup)\.\w+|setupTests\.\w+|pytest\.ini|phpunit\.xml(?:\.dist)?|settings[/_]test\w*\.py|application-test\.\w+)$/;
const PYTHON_DEPENDENCIES =
  /requirements.*\.(?:txt|in)$|^(?:pyproject\.toml|Pipfile|setup\.(?:py|cfg)|tox\.ini|environment\.ya?ml)$/;

const STACKS: readonly Stack[] = [
  {
    extensions: ['js', 'jsx', 'mjs', 'cjs', 'ts', 'tsx', 'mts', 'cts', 'vue', 'svelte', 'astro'],
    test: /\b(?:test|it|describe)(?:\.\w+)?\s*\(/,
    command: javascriptCommand,
  },
  {
    extensions: ['py'],
    test: /^\s*(?:async\s+)?def test/m,
    alwaysUsesDatabase: ({ files }) => files.some((file) => posix.basename(file) === 'manage.py'),
    command: pythonCommand,
  },
  {
    extensions: ['rb', 'rake'],
    test: /^\s*(?:it|test|def test_|(?:RSpec\.)?describe)/m,
    alwaysUsesDatabase: ({ manifest, tests }) =>
      /['"](?:rails|railties)['"]/.test(manifest('Gemfile')) ||
      tests.some(({ text }) => text.includes('rails_helper')),
    command({ folder, tests, files, manifest }) {
      if (!manifest('Gemfile')) return undefined;
      const gems = readDependencyFiles([folder], /^Gemfile(?:\.lock)?$|\.gemspec$/);
      const isSpec = ({ file }: Source) => file.endsWith('_spec.rb');
      if (tests.some(isSpec) && /['" ]rspec(?:-rails|-core)?['" ]/.test(gems)) return 'bundle exec rspec';
      if (tests.every(isSpec)) return undefined;
      if (files.includes('bin/rails')) return 'bin/rails test';
      return files.includes('Rakefile') && /['" ](?:rake|rails)['" ]/.test(gems)
        ? 'bundle exec rake test'
        : undefined;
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
  {
    extensions: ['ex', 'exs'],
    test: /^\s*test "/m,
    alwaysUsesDatabase: ({ manifest }) => manifest('mix.exs').includes(':ecto_sql'),
    command: withManifest('mix.exs', 'mix test'),
  },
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
    alwaysUsesDatabase: ({ files }) => files.includes('artisan'),
    command({ files, manifest }) {
      if (files.includes('artisan')) return 'php artisan test';
      const runner = /"(?:pestphp|phpunit)\/(pest|phpunit)"/.exec(manifest('composer.json'))?.[1];
      return runner && `composer exec ${runner}`;
    },
  },
];

/**
 * Finds the tests that may send one of these searches to the sandbox: those of the first search's package, or else
 * those of a package that depends on it or holds it. If there are none, it gives the reason.
 */
export async function findTestCommand(
  root: string,
  places: readonly [SearchPlace, ...SearchPlace[]],
  packages: readonly Package[],
): Promise<FolderCommand | Obstacle> {
  const searchFile = places[0].file;
  const own = packages.find(({ files }) => files.includes(searchFile));
  if (!own) return { kind: 'no-tests' };
  const hasExtension = (file: string, { extensions }: Stack) => extensions.includes(extname(file).slice(1));
  // A search in an SQL file can be sent from any language.
  const matching = STACKS.filter((stack) => hasExtension(searchFile, stack));
  const dependents = packages.filter((each) => each !== own && dependsOn(each, own));
  const above = packagesAbove(own, packages);
  const importsOwn = importPattern(root, own, searchFile);
  const read = (files: readonly string[]) => readMatchingFiles(root, files, /^/);

  const obstacles: Obstacle[] = [];
  for (const each of unique([own, ...dependents, ...above])) {
    const { folder, files, manifests } = each;
    // The tests of a folder above are about something else, unless they import from this package.
    const isUnrelated = above.includes(each) && !dependents.includes(each) && own.manifests.length > 0;
    for (const stack of matching.length > 0 ? matching : STACKS) {
      const named = await read(
        files.filter((file) => hasExtension(file, stack) && (stack.hasInlineTests ?? isTestFile(file))),
      );
      const tests = named.filter(
        ({ file, text }) => stack.test.test(text) && basename(file) !== 'conftest.py',
      );
      if (tests.length === 0 || (isUnrelated && !named.some(({ text }) => importsOwn.test(text)))) continue;
      const tested: TestedPackage = {
        folder,
        files: files.map((file) => fileRef(folder, join(root, file)).file),
        tests,
        manifest: (name) => manifests.find(({ file }) => basename(file) === name)?.text ?? '',
      };
      const line = stack.command(tested);

      // A .NET test project holds nothing but tests and their helpers, whatever its name.
      const isTestProject = each !== own && manifests.some(({ file }) => file.endsWith('.csproj'));
      const helpers = named.filter(
        (source) =>
          (isTestFile(source.file) || isTestProject) &&
          (!tests.includes(source) || source.text.includes('func TestMain(')),
      );
      const code = unique([...own.files, ...files]).filter(
        (file) => hasExtension(file, stack) && !isTestFile(file),
      );
      const suite = {
        tests,
        support: [...helpers, ...(await read(files.filter((file) => RUNNER_SETTINGS.test(file))))],
        packageNames: declaredNames(own),
        code: await read(code),
        alwaysUsesDatabase: stack.alwaysUsesDatabase?.(tested) ?? false,
      };
      const obstacle = findObstacle(suite, places);
      if (line && !obstacle) return { folder: fileRef(root, folder).file, line };
      obstacles.push(obstacle ?? { kind: 'no-runner' });
    }
  }
  return mostTelling(obstacles);
}

/** Matches an import of a package: by its folder, by the name in its manifest, or by the top module of a file in it. */
function importPattern(root: string, own: Package, file: string): RegExp {
  const folders = fileRef(own.folder, join(root, file)).file.split('/').slice(0, -1);
  const module = file.endsWith('.py') ? folders.filter((name) => name !== 'src').slice(0, 1) : [];
  const declared = declaredNames(own).flatMap((name) => [name, name.replaceAll('-', '_')]);
  const names = [basename(own.folder), ...declared, ...module].map(escapeRegExp).join('|');
  return new RegExp(String.raw`\b(?:import|from|require)[\s('"]+(?:[\w.-]+[/.])*(?:${names})[\s./'"]`);
}

/** The text of the files with such a name in some folders, without comments. They list what the project installs. */
function readDependencyFiles(folders: readonly string[], name: RegExp): string {
  const paths = folders.flatMap((folder) =>
    (attempt(() => readdirSync(folder, { withFileTypes: true })) ?? [])
      .flatMap((entry) => (entry.isFile() ? entry.name : []))
      .filter((each) => name.test(each) || (basename(folder) === 'requirements' && each.endsWith('.txt')))
      .map((each) => join(folder, each)),
  );
  const texts = paths.map((path) => attempt(() => readFileSync(path, 'utf8')) ?? '');
  return texts.join('\n').replace(/^[ \t]*#.*/gm, '');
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

function pythonCommand({ folder, files, tests }: TestedPackage): string | undefined {
  const prefix = findPythonPrefix(folder);
  const above = foldersUpFrom(folder);
  const folders = above.slice(0, above.indexOf(findRepositoryTop(folder)) + 1);
  const installed = readDependencyFiles([...folders, join(folder, 'requirements')], PYTHON_DEPENDENCIES);
  const needsPytest =
    files.some((file) => /(?:^|\/)(?:pytest\.ini|conftest\.py)$/.test(file)) ||
    tests.some(({ text }) => /\bpytest\b|^(?:async )?def test/m.test(text));
  // A project that lists no dependencies at all can only be judged by its tests.
  if (installed.includes('pytest') || (needsPytest && installed.trim() === '')) return `${prefix}pytest`;
  if (needsPytest) return undefined;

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
