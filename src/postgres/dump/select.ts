// Selects the objects of a schema that some statements need, so that nothing else is copied or written to a file.
import { addTo, NameIndex } from './mentions.js';
import type { SchemaObject } from './object.js';
import { cannotWrite } from './print.js';

/**
 * Returns the objects that `texts` mention and the roles that `roles` name, with all that those need or come with.
 * The order is that of `objects`.
 *
 * @param isWanted Picks further objects to start from. One that needs something unwritable is left out.
 * @throws AdvisorError if a needed object is of a kind that cannot be written.
 */
export function selectNeeded(
  objects: readonly SchemaObject[],
  texts: readonly string[],
  roles: readonly string[] = [],
  isWanted: (object: SchemaObject) => boolean = () => false,
): SchemaObject[] {
  const selection = new Selection(objects);
  const { names } = selection;
  selection.require(texts.flatMap((text) => names.findMentioned(text)));
  selection.require(roles.flatMap((role) => names.findRole(role)));
  for (const object of objects.filter(isWanted)) selection.addIfWritable(object);
  selection.addImplied();
  selection.addLogins();
  selection.addImplied();

  const selected = objects.filter(({ key }) => selection.keys.has(key));
  const policies = selected.filter(({ kind }) => kind === 'policy').map(({ sql }) => sql.toLowerCase());
  return selected.filter(
    ({ policySetting }) =>
      policySetting === undefined || policies.some((sql) => sql.includes(`'${policySetting}'`)),
  );
}

class Selection {
  readonly keys = new Set<string>();
  readonly names: NameIndex;
  private readonly byKey: ReadonlyMap<string, SchemaObject>;
  private readonly parts = new Map<string, SchemaObject[]>();

  constructor(private readonly objects: readonly SchemaObject[]) {
    this.names = new NameIndex(objects);
    this.byKey = new Map(objects.map((object) => [object.key, object]));
    for (const object of objects) {
      for (const key of [object.partOf ?? [], object.alsoPartOf ?? []].flat()) addTo(this.parts, key, object);
    }
  }

  require(roots: readonly SchemaObject[]): void {
    for (const [object, user] of this.reach(roots)) {
      if (object.unwritable !== undefined) throw cannotWrite(object, user);
      this.keys.add(object.key);
    }
  }

  addIfWritable(root: SchemaObject): void {
    const reached = [...this.reach([root]).keys()];
    if (reached.every(({ unwritable }) => unwritable === undefined)) {
      for (const { key } of reached) this.keys.add(key);
    }
  }

  /** Adds the objects that no statement names, such as casts, until no more follow. */
  addImplied(): void {
    const isImplied = ({ key, impliedBy }: SchemaObject) =>
      !this.keys.has(key) && impliedBy?.every((each) => this.keys.has(each));
    for (let next; (next = this.objects.filter(isImplied)).length > 0;) this.require(next);
  }

  /**
   * Adds the roles that can log in and are members of a selected role, directly or not. The application may connect as
   * one of those. The other members of their other groups are not added.
   */
  addLogins(): void {
    const members = new Map<string, string[]>();
    for (const { kind, needs, partOf } of this.objects) {
      if (kind !== 'membership' || partOf === undefined) continue;
      for (const group of needs) if (group !== partOf) addTo(members, group, partOf);
    }
    const reached = new Set([...members.keys()].filter((key) => this.keys.has(key)));
    for (const group of reached) for (const member of members.get(group) ?? []) reached.add(member);
    this.require(this.find([...reached]).filter(({ canLogIn }) => canLogIn));
  }

  /** Returns the unselected objects that the roots lead to, each with the object that led to it. */
  private reach(roots: readonly SchemaObject[]): Map<SchemaObject, SchemaObject | undefined> {
    const reached = new Map<SchemaObject, SchemaObject | undefined>();
    const add = (objects: readonly SchemaObject[], user?: SchemaObject) => {
      for (const each of objects) if (!this.keys.has(each.key) && !reached.has(each)) reached.set(each, user);
    };
    add(roots);
    // Iterating a Map also visits the entries that are added meanwhile.
    for (const object of reached.keys()) {
      add(this.find(object.needs), object);
      add(this.parts.get(object.key) ?? [], object);
      if (object.body !== undefined) add(this.names.findMentioned(object.body), object);
    }
    return reached;
  }

  private find(keys: readonly string[]): SchemaObject[] {
    return keys.flatMap((key) => this.byKey.get(key) ?? []);
  }
}
