// Divides a repository into its packages, and reads from their manifests which depends on which.
import { existsSync, readFileSync } from 'node:fs';
import { basename, dirname, join, posix, resolve } from 'node:path';
import { attempt, escapeRegExp } from '../../core/index.js';
import { isTestFile, readMatchingFiles } from '../../project/index.js';
import type { Source } from '../../sql/index.js';

/** A folder with a manifest, such as package.json. The repository's own folder counts as one too. */
export interface Package {
  /** The absolute path. */
  readonly folder: string;
  readonly manifests: readonly Source[];
  /** The files that are in no deeper package, tests included. They are relative to the config's folder. */
  readonly files: readonly string[];
}

const MANIFEST =
  /^(?:package\.json|deno\.jsonc?|pyproject\.toml|setup\.py|requirements\.txt|Pipfile|go\.mod|Cargo\.toml|mix\.exs|Gemfile|pom\.xml|build\.gradle(?:\.kts)?|composer\.json|.+\.csproj)$/;
/** Supabase's edge functions have manifests, but belong to the application whose `supabase` folder they are in. */
const EDGE_FUNCTION = /(?:^|\/)supabase\/functions\//;

/** The files that mark the top of a monorepo, and what each must contain. */
const WORKSPACE_FILES: Readonly<Record<string, RegExp>> = {
  'pnpm-workspace.yaml': /^/,
  'package.json': /"workspaces"/,
  'pyproject.toml': /\[tool\.uv\.workspace\]/,
  'Cargo.toml': /\[workspace\]/,
  'go.work': /^/,
  'pom.xml': /<modules>/,
  'settings.gradle': /^/,
  'settings.gradle.kts': /^/,
  'mix.exs': /apps_path/,
};

/** How a manifest gives its package's name, and what stands before a name where another manifest depends on it. */
const NAMES: Readonly<Partial<Record<string, { own: RegExp; before: string }>>> = {
  'package.json': { own: /"name"\s*:\s*"([^"]+)"/, before: String.raw`ependencies"\s*:\s*\{[^{}]*"` },
  'composer.json': { own: /"name"\s*:\s*"([^"]+)"/, before: String.raw`"require"\s*:\s*\{[^{}]*"` },
  'pyproject.toml': {
    own: /^name\s*=\s*["']([^"']+)/m,
    before: String.raw`^|dependencies\s*=\s*\[[^]*?["']`,
  },
  'Cargo.toml': { own: /^name\s*=\s*"([^"]+)/m, before: '^' },
  'go.mod': { own: /^module\s+(\S+)/m, before: String.raw`^\t|^require\s+` },
  'mix.exs': { own: /\bapp:\s*:(\w+)/, before: String.raw`\{:` },
  'pom.xml': {
    own: /^(?:[^]*<\/parent>)?[^]*?<artifactId>([^<]+)/,
    before: String.raw`<dependency>\s*(?:<groupId>[^<]*</groupId>\s*)?<artifactId>`,
  },
};

/** A folder and those above it, up to the top of its git repository if it is in one. */
export function foldersUpFrom(folder: string): string[] {
  const isLast = existsSync(join(folder, '.git')) || dirname(folder) === folder;
  return isLast ? [folder] : [folder, ...foldersUpFrom(dirname(folder))];
}

/** The top of the git repository or the workspace that a folder is in, or else the folder itself. */
export function findRepositoryTop(root: string): string {
  const folders = foldersUpFrom(root);
  const isWorkspace = (folder: string) =>
    Object.entries(WORKSPACE_FILES).some(([name, text]) =>
      attempt(() => text.test(readFileSync(join(folder, name), 'utf8'))),
    );
  return folders.find((folder) => existsSync(join(folder, '.git'))) ?? folders.find(isWorkspace) ?? root;
}

/** Gives each file to the deepest package that holds it. Each of `folders` is a package even without a manifest. */
export async function findPackages(
  root: string,
  files: readonly string[],
  folders: readonly string[],
): Promise<Package[]> {
  // A .NET project keeps its tests in a project of their own. Any other manifest among tests is test data.
  const isManifest = (file: string) =>
    MANIFEST.test(basename(file)) &&
    !EDGE_FUNCTION.test(file) &&
    (!isTestFile(file) || file.endsWith('.csproj'));
  const manifests = await readMatchingFiles(root, files.filter(isManifest), /^/);
  const folderOf = (file: string) => dirname(resolve(root, file));

  const packages = new Map<string, { folder: string; manifests: Source[]; files: string[] }>();
  for (const folder of [...folders, ...manifests.map(({ file }) => folderOf(file))]) {
    packages.set(folder, { folder, manifests: [], files: [] });
  }
  for (const manifest of manifests) packages.get(folderOf(manifest.file))?.manifests.push(manifest);
  for (const file of files) {
    let folder = folderOf(file);
    while (!packages.has(folder) && dirname(folder) !== folder) folder = dirname(folder);
    packages.get(folder)?.files.push(file);
  }
  return [...packages.values()];
}

/** The packages that one depends on, directly or through one another, the nearest first. */
export function dependenciesOf(own: Package, packages: readonly Package[]): Package[] {
  return reachedFrom(own, packages, dependsOn);
}

/** The packages that depend on one, directly or through one another, the nearest first. */
export function dependentsOf(own: Package, packages: readonly Package[]): Package[] {
  return reachedFrom(own, packages, (from, to) => dependsOn(to, from));
}

function reachedFrom(
  own: Package,
  packages: readonly Package[],
  leadsTo: (from: Package, to: Package) => boolean,
): Package[] {
  const reached = new Set([own]);
  for (const each of reached) {
    for (const other of packages) if (!reached.has(other) && leadsTo(each, other)) reached.add(other);
  }
  return [...reached].slice(1);
}

/** Whether a file is in a folder or below it. Both paths are from the config's folder. */
export function isInFolder(folder: string, file: string): boolean {
  return !posix.relative(folder, file).startsWith('../');
}

/** The name that each of a package's manifests gives it. */
export function declaredNames({ manifests }: Package): string[] {
  return manifests.flatMap(({ file, text }) => NAMES[basename(file)]?.own.exec(text)?.[1] ?? []);
}

/** The packages whose folders hold this one, the nearest first. */
export function packagesAbove({ folder }: Package, packages: readonly Package[]): Package[] {
  return foldersUpFrom(folder)
    .slice(1)
    .flatMap((above) => packages.filter((each) => each.folder === above));
}

/** Whether a manifest of one package refers to another package, by its path or by its name. */
export function dependsOn(own: Package, other: Package): boolean {
  return own.manifests.some(({ file, text }) => {
    // In a package.json, only a dependency's path counts, as its scripts may name any folder.
    const code = file.endsWith('package.json') ? (text.match(/"(?:file|link):[^"]*/g) ?? []).join() : text;
    const paths = code.replaceAll('\\', '/').match(/\.\.\/[\w./-]+/g) ?? [];
    if (paths.some((path) => resolve(own.folder, path.replace(/[^/]*\.csproj$/, '')) === other.folder)) {
      return true;
    }

    if (file.includes('build.gradle')) {
      return new RegExp(String.raw`project\(\s*["'][\w:-]*:${escapeRegExp(basename(other.folder))}["']`).test(
        text,
      );
    }
    const names = NAMES[basename(file)];
    const theirs = other.manifests.find((each) => basename(each.file) === basename(file));
    const name = theirs && names?.own.exec(theirs.text)?.[1];
    if (!name || !text.includes(name) || name === names.own.exec(text)?.[1]) return false;
    return new RegExp(String.raw`(?:${names.before})${escapeRegExp(name)}(?![\w./-])`, 'm').test(text);
  });
}
