// Works out whose schema each package uses, and groups the packages that make up one application.
import { dirname, relative, resolve, sep } from 'node:path';
import { groupBy, unique, uniqueBy } from '../../core/index.js';
import { fileRef, isSqlFile, isTestFile, type FoundSearch } from '../../project/index.js';
import { findSqlSchemas } from './find-schema.js';
import { dependenciesOf, dependentsOf, packagesAbove, type Package } from './packages.js';
import { findRunner } from './runners.js';

/** Matches a path whose searches are not what the project runs in production. */
export const ASIDE =
  /(?:^|[/_-])(?:examples?|samples?|demos?|docs?|cookbook|tutorials?|scripts?|bench(?:marks?)?|evals?|e2e|tests?|testing)\//i;

export interface PackageGroup {
  readonly start: Package;
  readonly schemaOwner: Package | undefined;
  readonly members: readonly Package[];
}

export class PackageGrouper {
  private readonly schemas = new Map<Package, Promise<boolean>>();

  constructor(
    private readonly root: string,
    private readonly packages: readonly Package[],
    private readonly searches: readonly FoundSearch[],
    private readonly functions: readonly { readonly name: string; readonly file: string }[],
  ) {}

  /** The group of each package. A library that has no schema gives way to the applications that use it and have one. */
  async groupAll(starts: readonly Package[]): Promise<PackageGroup[]> {
    const own: PackageGroup[] = [];
    for (const start of starts) own.push(await this.group(start));
    const groups: PackageGroup[] = [];
    for (const group of outermostGroups(own)) {
      const users = group.schemaOwner ? [] : await this.groupDependents(group.start);
      groups.push(...(users.length > 0 ? users : [group]));
    }
    return outermostGroups(uniqueBy(groups, ({ start }) => start));
  }

  /** The groups that have a schema and would run a library's searches on it. Examples do not count. */
  private async groupDependents(library: Package): Promise<PackageGroup[]> {
    const groups = [];
    for (const each of dependentsOf(library, this.packages)) {
      const isAside = ASIDE.test(`${fileRef(this.root, each.folder).file}/`);
      if (!isAside && (await this.findSchemaOwner(each))) groups.push(await this.group(each));
    }
    return groups.filter(({ members }) => members.includes(library));
  }

  /** A package, the one whose schema it uses, and its dependencies that have no other schema. */
  private async group(start: Package): Promise<PackageGroup> {
    const schemaOwner = await this.findSchemaOwner(start);
    const members = [start, ...(schemaOwner ? [schemaOwner] : [])];
    for (const each of dependenciesOf(start, this.packages)) {
      if (this.searchesIn(each).length === 0) continue;
      if ([schemaOwner, undefined].includes(await this.findSchemaOwner(each))) members.push(each);
    }
    return { start, schemaOwner, members: unique(members) };
  }

  /**
   * A package uses its own schema, or a dependency's, or the one that has the function which it calls through an API.
   * Last comes the schema of a folder above it, unless that folder's own code searches.
   */
  private async findSchemaOwner(start: Package): Promise<Package | undefined> {
    const called = this.functions.filter(({ name }) =>
      this.searchesIn(start).some(({ rpc }) => rpc?.name === name),
    );
    const candidates = [
      start,
      ...dependenciesOf(start, this.packages),
      ...this.packages.filter(({ files }) => called.some(({ file }) => files.includes(file))),
      ...packagesAbove(start, this.packages).filter((each) =>
        this.searchesIn(each).every(({ file }) => isSqlFile(file) || ASIDE.test(file)),
      ),
    ];
    for (const each of candidates) {
      const hasSchema = this.schemas.get(each) ?? this.hasVectorSchema(each);
      this.schemas.set(each, hasSchema);
      if (await hasSchema) return each;
    }
    return undefined;
  }

  private async hasVectorSchema({ files }: Package): Promise<boolean> {
    const code = files.filter((file) => !isTestFile(file));
    if ((await findSqlSchemas(this.root, code)).length > 0) return true;
    return (await findRunner(this.root, code))?.isAboutVectors ?? false;
  }

  private searchesIn({ files }: Package): FoundSearch[] {
    return this.searches.filter(({ file }) => files.includes(file));
  }
}

/** The folders of a package that are applications without a manifest: two or more, each with a schema and a search. */
export async function findUndeclaredApplications(
  root: string,
  packages: readonly Package[],
  searches: readonly FoundSearch[],
): Promise<string[]> {
  const isIn = (folder: string, file: string) => resolve(root, file).startsWith(folder + sep);
  const homes = [];
  for (const { folder, files } of packages) {
    const own = searches.filter(({ file }) => !isSqlFile(file) && files.includes(file));
    if (groupBy(own, ({ file }) => dirname(file)).length < 2) continue;
    const schemas = await findSqlSchemas(
      root,
      files.filter((file) => !isTestFile(file)),
    );
    const paths = schemas.map(({ value }) => value.file ?? `${value.migrations ?? ''}/file`);
    // A schema's home is the shallowest folder around it that holds no schema from another folder.
    const found = paths.flatMap((path) => {
      const steps = relative(folder, dirname(resolve(root, path))).split(sep);
      const around = steps.map((_, depth) => resolve(folder, ...steps.slice(0, depth + 1)));
      const rivals = paths.filter((other) => dirname(other) !== dirname(path));
      return around.find((home) => !rivals.some((other) => isIn(home, other))) ?? [];
    });
    const searching = unique(found).filter((home) => own.some(({ file }) => isIn(home, file)));
    if (searching.length > 1) homes.push(...searching);
  }
  return homes;
}

/** Drops each group whose package is a member of another's. Of two that need each other, the first stays. */
function outermostGroups(groups: readonly PackageGroup[]): PackageGroup[] {
  const isWithin = (group: PackageGroup, other: PackageGroup) => other.members.includes(group.start);
  return groups.filter(
    (group, place) =>
      !groups.some((other, index) => isWithin(group, other) && (index < place || !isWithin(other, group))),
  );
}
