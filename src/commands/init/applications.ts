// Finds the applications in a repository, so that each one's statements are only tried on its own schema.
import { resolve } from 'node:path';
import { at, ignoreRefusal } from '../../core/index.js';
import {
  fileRef,
  findProjectSearches,
  isSearchFunction,
  isSqlFile,
  isSqlOrSourceFile,
  isTestFile,
  listProjectFiles,
  readMatchingFiles,
  type FoundSearch,
} from '../../project/index.js';
import { ASIDE, findUndeclaredApplications, PackageGrouper } from './group-packages.js';
import { findPackages, findRepositoryTop, type Package } from './packages.js';

/** A package that searches, together with the packages that share its schema. Paths are from the config's folder. */
export interface Application {
  readonly folder: string;
  /** The files to look for statements in. */
  readonly files: readonly string[];
  /** The files to look for the schema in. */
  readonly schemaFiles: readonly string[];
  readonly searches: readonly FoundSearch[];
  /** A file that shows that the application uses pgvector, even if no search can be seen. */
  readonly searchFile: string | undefined;
}

export interface Repository {
  readonly packages: readonly Package[];
  /** The application that the config is for. */
  readonly chosen: Application;
  readonly others: readonly Application[];
}

const EXAMPLE = /(?:^|\/)(?:examples?|samples?|demos?|docs?|cookbook|tutorials?|bench(?:marks?)?)\//i;

/** Without one of these signs somewhere, a distance belongs to another database or to numerical code. */
const USES_PGVECTOR =
  /pg_?vector|\b(?:vector|halfvec|sparsevec)\s*\(\s*\d|::\s*(?:vector|halfvec)|EXTENSION\b[^;\n]{0,20}\bvector|_(?:cosine|l2|ip)_ops|ORDER\s*BY[^;]{0,200}<[-=#+~]>|<[-=#+~]>\s*[$:%?]|drizzle-orm|has_neighbors|supabase/i;
/** A line of code, and not of a comment, that shows a search which init cannot read: in a library, or a notebook. */
const HIDDEN_SEARCH =
  /^(?![ \t]*(?:#|\/\/|\*|--)).{0,300}?(?:\bPg_?Vector|\bSupabaseVectorStore|\bimport vecs\b|ORDER BY.{0,200}(?:<|&lt;)[-=#](?:>|&gt;))/im;
const MAY_HIDE_SEARCH =
  /\.(?:ipynb|xml|vue|svelte|astro|c|cc|cpp|lua|hs|pl|r|jl|sh|toml|gradle)$|(?:package\.json|requirements\.txt)$/i;

export async function findApplications(root: string): Promise<Repository> {
  const own = await listProjectFiles(root, { includesTests: true });
  const inside = await readRepository(root, own, [root]);
  const top = findRepositoryTop(root);
  if (top === root || (inside.hasSchema && inside.chosen.searches.length > 0)) return inside;

  // The schema or the searches may be in a package that this one depends on, elsewhere in the repository.
  const listed = (await listProjectFiles(top, { includesTests: true }).catch(ignoreRefusal)) ?? [];
  const outside = listed.map((file) => fileRef(root, resolve(top, file)).file).filter(isOutside);
  return readRepository(root, [...own, ...outside], [root, top]);
}

async function readRepository(
  root: string,
  all: readonly string[],
  folders: readonly string[],
): Promise<Repository & { readonly hasSchema: boolean }> {
  const code = all.filter((file) => !isTestFile(file));
  const found = await findProjectSearches(root, code, []);
  const definitions = found.functions
    .filter(isSearchFunction)
    .map(({ name, source }) => ({ name, file: source.file }));
  const mayShowUse = code.filter((file) => isSqlOrSourceFile(file) || MAY_HIDE_SEARCH.test(file));
  const searches = (await someFileMatches(root, mayShowUse, USES_PGVECTOR)) ? found.searches : [];

  const declared = await findPackages(root, all, folders);
  const homes = await findUndeclaredApplications(root, declared, searches);
  const packages = homes.length > 0 ? await findPackages(root, all, [...folders, ...homes]) : declared;
  const grouper = new PackageGrouper(root, packages, searches, definitions);

  // A library's name only counts as a sign of a search if there is no search to see.
  const signs = [...searches, ...definitions].map(({ file }) => file);
  if (signs.every(isOutside)) {
    const named = await readMatchingFiles(
      root,
      mayShowUse.filter((file) => !isSqlFile(file)),
      HIDDEN_SEARCH,
    );
    signs.push(...named.map(({ file }) => file));
  }

  const starts = packages.filter(
    ({ folder, files }) =>
      !isOutside(fileRef(root, folder).file) && files.some((file) => signs.includes(file)),
  );
  const groups = await grouper.groupAll(starts.length > 0 ? starts : packages.slice(0, 1));

  const applications = groups.map(({ start, members, schemaOwner }) => {
    const files = members.flatMap(({ files }) => files).filter((file) => !isTestFile(file));
    const held = new Set(files);
    // A package's own searches come before those of its dependencies.
    const ownFirst = <Item>(items: readonly Item[], fileOf: (item: Item) => string) =>
      items
        .filter((item) => held.has(fileOf(item)))
        .sort((a, b) => Number(start.files.includes(fileOf(b))) - Number(start.files.includes(fileOf(a))));
    const ownSigns = ownFirst(signs, (file) => file);
    const isMain = ownSigns.some((file) => !ASIDE.test(file));
    const isKept = (file: string) => !isMain || !ASIDE.test(file);
    return {
      folder: fileRef(root, start.folder).file,
      files: files.filter(isKept),
      schemaFiles: (schemaOwner ?? start).files.filter(
        (file) => !isTestFile(file) && !(isMain && EXAMPLE.test(file)),
      ),
      searches: ownFirst(searches, ({ file }) => file).filter(({ file }) => isKept(file)),
      searchFile: ownSigns.find(isKept),
      isMain,
      hasSchema: schemaOwner !== undefined,
    };
  });
  // The config's own folder comes first, because no other --config could name it.
  applications.sort(
    (a, b) =>
      Number(b.isMain) - Number(a.isMain) ||
      Number(b.folder === '.') - Number(a.folder === '.') ||
      Number(b.hasSchema) - Number(a.hasSchema) ||
      b.searches.length - a.searches.length ||
      a.folder.localeCompare(b.folder, 'en'),
  );
  const chosen = at(applications, 0);
  return {
    packages,
    chosen,
    others: applications.slice(1).filter(({ folder }) => folder !== '.'),
    hasSchema: chosen.hasSchema,
  };
}

/** Reads the files in batches, and stops at the first batch with a match. */
async function someFileMatches(root: string, files: readonly string[], pattern: RegExp): Promise<boolean> {
  const batch = 200;
  for (let start = 0; start < files.length; start += batch) {
    if ((await readMatchingFiles(root, files.slice(start, start + batch), pattern)).length > 0) return true;
  }
  return false;
}

function isOutside(file: string): boolean {
  return file.split('/')[0] === '..';
}
