// The shapes of model that generate edits, and those that it leaves to the user.
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { jsTemplate, pythonString, quotedString } from '../../src/commands/generate/literals.js';
import {
  findDjangoStateIndexes,
  nextDrizzleSnapshot,
  planModelEdit,
} from '../../src/commands/generate/models/index.js';
import { containing, inFolder } from '../support/project.js';
import { STACKS } from './stacks.js';

const index = (name, body = 'USING btree (tenant_id)', schema = 'public') => ({
  name,
  body,
  table: { schema, name: 'notes' },
});
const PLAIN = index('plain');
const PARTIAL = index(
  'partial',
  `USING hnsw (embedding public.vector_cosine_ops) WITH (m='24') WHERE (tenant_id = 'acme'::text)`,
);
const OLD = index('old');

const plan = (kind, files, { builds = [], drops = [] }) =>
  inFolder(files, (root) => planModelEdit(kind, root, { builds, drops }));
const fileOf = (kind) => (kind === 'alembic' || kind === 'django' ? 'models.py' : 'schema.ts');

async function edited(kind, text, change, others = {}) {
  const { edits, byHand } = await plan(kind, { [fileOf(kind)]: text, ...others }, change);
  expect(byHand).toEqual([]);
  return edits[0]?.after ?? text;
}

/** Adds indexes, and checks that adding them again does nothing and that dropping them restores the file. */
async function added(kind, text, builds, others = {}) {
  const after = await edited(kind, text, { builds }, others);
  expect(await edited(kind, after, { builds }, others)).toBe(after);
  expect(await edited(kind, after, { drops: builds }, others)).toBe(text);
  return after;
}

async function refusal(kind, files, change) {
  const { edits, byHand } = await plan(kind, files, change);
  expect(edits).toEqual([]);
  expect(byHand).toHaveLength(1);
  return byHand[0];
}

const drizzleTable = (
  rest,
  names = 'index, pgTable, text',
) => `import { ${names} } from 'drizzle-orm/pg-core';

export const notes = pgTable('notes', { tenantId: text('tenant_id') }${rest});
`;

describe('a string literal', () => {
  it('stays text', () => {
    const piece = fc.constantFrom(
      '`',
      '${',
      '$',
      '\\',
      '"',
      "'",
      '\r',
      '\n',
      '\0',
      '1',
      '\u2028',
      '\ud800',
      '雪',
      '😀',
    );
    fc.assert(
      fc.property(fc.string({ unit: piece }), (text) => {
        for (const code of [jsTemplate(text), pythonString(text), quotedString(text, "'")]) {
          expect(runInNewContext(Buffer.from(code).toString())).toBe(text);
        }
      }),
    );
    expect([jsTemplate('a\nb'), pythonString('a\nb')]).toEqual(['`a\nb`', '"a\\nb"']);
  });
});

describe("Drizzle's model", () => {
  it('gains a third argument and its imports', async () => {
    const text = `import { pgTable, text, vector } from "drizzle-orm/pg-core"

export const notes = pgTable("notes", {
\ttenantId: text(),
\tembedding: vector({ dimensions: 3 }),
})
`;
    expect(await added('drizzle', text, [PLAIN, PARTIAL])).toBe(`import { sql } from "drizzle-orm"
import { index, pgTable, text, vector } from "drizzle-orm/pg-core"

export const notes = pgTable("notes", {
\ttenantId: text(),
\tembedding: vector({ dimensions: 3 }),
}, (table) => [
\tindex("plain").on(table.tenantId),
\tindex("partial").using("hnsw", table.embedding.op("vector_cosine_ops")).with({ m: "24" }).where(sql\`(tenant_id = 'acme'::text)\`),
])
`);
  });

  it.each([
    ["(t) => [index('old').on(t.tenantId)]", "(t) => [\n  index('plain').on(t.tenantId),\n]"],
    ["t => ({ a: index('old').on(t.tenantId) })", "t => ({\n  plain: index('plain').on(t.tenantId),\n})"],
    [
      "(t) => {\n  return {\n    a: index('a').on(t.tenantId), // kept\n    b: index('old').on(t.tenantId) // gone\n  };\n}",
      "(t) => {\n  return {\n    a: index('a').on(t.tenantId), // kept\n    plain: index('plain').on(t.tenantId)\n  };\n}",
    ],
    [
      "(t): Extra[] => [index('old').on(t.tenantId), ...shared(t)]",
      "(t): Extra[] => [\n  ...shared(t),\n  index('plain').on(t.tenantId),\n]",
    ],
  ])('keeps the form of %s', async (before, after) => {
    const change = { builds: [PLAIN], drops: [OLD] };
    expect(await edited('drizzle', drizzleTable(`, ${before}`), change)).toBe(drizzleTable(`, ${after}`));
  });

  it('is found through a schema, a table creator and shared columns', async () => {
    const others = {
      'base.ts':
        "export const app = pgSchema('app');\nexport const table = pgTableCreator((name) => `no${name}`);",
    };
    const text = `import * as pg from 'drizzle-orm/pg-core';
const shared = { owner: pg.text('tenant_id') };
export const a = app.table('notes', { ...shared });
export const b = table('tes', (t) => ({ tenantId: t.text() }));
`;
    const after = await added('drizzle', text, [index('a', undefined, 'app'), index('b')], others);
    expect(after).toContain("{ ...shared }, (table) => [\n  pg.index('a').on(table.owner),");
    expect(after).toContain("}), (table) => [\n  pg.index('b').on(table.tenantId),");
  });

  it('imports under another name where the usual one is taken, also in CommonJS', async () => {
    const text = `const { pgTable, text } = require('drizzle-orm/pg-core');
const index = 1;
exports.notes = pgTable('notes', { tenant_id: text() });
`;
    const after = await added('drizzle', text, [PLAIN]);
    expect(after).toContain('const { index: drizzleIndex, pgTable, text } =');
    expect(after).toContain("drizzleIndex('plain').on(table.tenant_id)");
  });

  it('is not confused with a copy in a script', async () => {
    const script = { 'backfill.ts': drizzleTable('').replace('export ', '') };
    expect(await added('drizzle', drizzleTable('', 'pgTable, text'), [PLAIN], script)).toContain("'plain'");
  });

  it('keeps a BOM and CRLF', async () => {
    const stored = (text) => `\ufeff${text.replaceAll('\n', '\r\n')}`;
    const text = drizzleTable('', 'pgTable, text');
    expect(await added('drizzle', stored(text), [PLAIN])).toBe(stored(await added('drizzle', text, [PLAIN])));
  });

  it.each([
    ['it was not found', { 'a.test.ts': drizzleTable(''), 'migrations/schema.ts': drizzleTable('') }],
    ['more than once, in a.ts and b.ts', { 'a.ts': drizzleTable(''), 'b.ts': drizzleTable('') }],
    ['is not a function that only returns a list', { 'a.ts': drizzleTable(', (t) => [].concat(more)') }],
    ['the column tenant_id was not found', { 'a.ts': drizzleTable('').replace('tenant_id', 'owner') }],
    ['a.ts names old', { 'a.ts': drizzleTable(", (t) => [...(on ? [index('old').on(t.a)] : [])]") }],
    ['without writing out its name', { 'a.ts': drizzleTable(', (t) => [index(`${prefix}d`).on(t.a)]') }],
    ['is not in UTF-8', { 'a.ts': Buffer.from(`// é\n${drizzleTable('')}`, 'latin1') }],
  ])('is left to the user: %s', async (reason, files) => {
    expect(await refusal('drizzle', files, { builds: [PLAIN], drops: [OLD] })).toContain(reason);
  });

  it('says what to do by hand without naming a scope', async () => {
    const builds = Array.from({ length: 100 }, (_, number) => ({ ...PARTIAL, name: `n${number}` }));
    expect(await refusal('drizzle', {}, { builds, drops: [OLD] })).toBe(
      "The Drizzle model of public.notes was not edited, because it was not found. In that model, add each index that the migration builds to the table's third argument, and remove any declaration of an index that it drops.",
    );
  });
});

describe("Drizzle's snapshot", () => {
  const change = { builds: [PARTIAL], drops: [index('notes_hnsw')] };

  it('follows the previous one', () => {
    const text = STACKS.drizzle.files()['drizzle/meta/0000_snapshot.json'];
    const [previous, next] = [text, nextDrizzleSnapshot(text, change)].map((each) => JSON.parse(each));
    expect(next.prevId).toBe(previous.id);
    expect(next.id).not.toBe(previous.id);
    expect(Object.keys(next)).toEqual(Object.keys(previous));
    expect(Object.keys(next.tables['public.notes'].indexes)).toEqual(['partial']);
  });

  it.each(['{"version":"10","dialect":"postgres"}', '<<<<<<< HEAD'])('is not made from %s', (text) => {
    expect(nextDrizzleSnapshot(text, change)).toBeUndefined();
  });
});

describe("SQLAlchemy's model", () => {
  const declarative = (body, names = 'Column, Index, Text') => `from sqlalchemy import ${names}


class Note(Base):
    __tablename__ = "notes"
    owner = Column("tenant_id", Text)
${body}`;

  it('is followed by the new indexes', async () => {
    const body =
      '    embedding = Column(Vector(3))\n    # The end.\n\n\nclass Other(Base):\n    text = Column(Text)\n';
    expect(await added('alembic', declarative(body, 'Column, Text'), [PARTIAL])).toBe(
      declarative(
        body.replace(
          '\n\n\n',
          `


Index(
    "partial",
    Note.__table__.c.embedding,
    postgresql_using="hnsw",
    postgresql_ops={"embedding": "vector_cosine_ops"},
    postgresql_with={"m": 24},
    postgresql_where=text("(tenant_id = 'acme'::text)"),
)


`,
        ),
        'Column, Index, Text, text',
      ),
    );
  });

  it.each([
    [
      'import sqlalchemy as sa\n\nnotes = sa.Table("notes", meta, sa.Column("tenant_id"))\n',
      'sa.Index(\n    "plain",\n    notes.c.tenant_id,\n)\n',
    ],
    [
      'from sqlmodel import SQLModel\n\nclass Notes(Owned, SQLModel, table=True):\n  pass\n',
      'Notes.__table__.append_constraint(\n  Index(\n    "plain",\n    column("tenant_id"),\n  )\n)\n',
    ],
    [
      'from app import db\nfrom search import Index\n\nclass Notes(db.Model):\n    tenant_id = db.Column(db.Text)\n',
      'sqlalchemy_Index(\n    "plain",\n    Notes.__table__.c.tenant_id,\n)\n',
    ],
  ])('is found in %s', async (text, declaration) => {
    expect((await added('alembic', text, [PLAIN])).split('\n\n\n').at(-1)).toBe(declaration);
  });

  it.each([
    ['(Index("old", "a"), Index("b", "b"))', '(Index("b", "b"),)'],
    ['(Index("b", "b"), Index("old", "a"))', '(Index("b", "b"),)'],
    ['(Index("b", "b"), Index("old", "a"), {"schema": "public"})', '(Index("b", "b"), {"schema": "public"})'],
  ])('loses an index of %s', async (before, after) => {
    const model = (args) => declarative(`    __table_args__ = ${args}\n`);
    expect(await edited('alembic', model(before), { drops: [OLD] })).toBe(model(after));
  });

  it('loses the imports that only a dropped index used', async () => {
    const text = declarative(
      '    __table_args__ = (Index("old", text("a")),)\n    text: str\n',
      'Column, Index, Text, func, text',
    );
    expect(await edited('alembic', text, { drops: [OLD] })).toBe(
      declarative('    __table_args__ = ()\n    text: str\n', 'Column, Text, func'),
    );
  });

  it.each([
    ['models.py names old', declarative('\nold = Index("old", Note.owner)\nold.create(engine)\n')],
    ['models.py names old', declarative('    args.append(Index("old", "a"))\n')],
    ['without writing out its name', declarative('    a = Column(Text, index=True)\n')],
    ['not at the top level', 'def make():\n    class Note(Base):\n        __tablename__ = "notes"\n'],
    ['it was not found', declarative('    __table_args__ = {"schema": "other"}\n')],
    ['it was not found', 'down_revision = None\nnotes = Table("notes", meta)\n'],
  ])('is left to the user: %s', async (reason, text) => {
    expect(await refusal('alembic', { 'models.py': text }, { builds: [PLAIN], drops: [OLD] })).toContain(
      reason,
    );
  });
});

describe("TypeORM's model", () => {
  it.each(['@Entity()', "@Entity('notes')", "@Entity({ name: 'notes', schema: 'public' })"])(
    'is found by %s',
    async (entity) => {
      const model = (names, more) =>
        `import { ${names} } from 'typeorm';\n\n${entity} // why\n${more}export class Notes {}\n`;
      expect(await added('typeorm', model('Entity, OneToOne', ''), [PLAIN])).toBe(
        model('Entity, Index, OneToOne', "@Index('plain', { synchronize: false })\n"),
      );
    },
  );

  it('loses the declaration on a property', async () => {
    const model = (names, decorator) =>
      `import {\n  ${names}\n} from 'typeorm';\n@Entity()\nclass Notes {\n  ${decorator}a: string;\n}\n`;
    expect(await edited('typeorm', model('Entity,\n  Index', "@Index('old') "), { drops: [OLD] })).toBe(
      model('Entity', ''),
    );
  });

  it('can be an EntitySchema', async () => {
    const model = (more) => `import { EntitySchema } from 'typeorm';
export default new EntitySchema<Note>({
  name: 'Note',
  tableName: 'notes',
${more}});
`;
    expect(await added('typeorm', model(''), [PLAIN])).toBe(
      model("  indices: [\n    { name: 'plain', synchronize: false },\n  ],\n"),
    );
    expect(await refusal('typeorm', { 'a.js': model('  ...base,\n') }, { builds: [PLAIN] })).toContain(
      'not written out as a list',
    );
  });
});

describe("Django's model", () => {
  const migration = (...operations) =>
    `class Migration(migrations.Migration):\n    operations = [${operations.join(', ')}]\n`;
  const addIndex = (name) =>
    `migrations.AddIndex(model_name="note", index=models.Index(fields=["a"], name="${name}"))`;

  it('loses a dropped index and its import, and gains none', async () => {
    const { 'notes/models.py': text } = STACKS.django.files();
    expect(await edited('django', text, { builds: [PLAIN], drops: [index('notes_hnsw'), OLD] })).toBe(
      text.replace('HnswIndex, ', '').replace(/indexes = [^]*/, 'indexes = []\n'),
    );
  });

  it('is left to the user if the state has an index that no model names', async () => {
    const files = { 'app/migrations/0001_a.py': migration(addIndex('old')) };
    expect(await plan('django', files, { drops: [OLD, PLAIN] })).toEqual({
      edits: [],
      byHand: [containing('Remove old from Meta.indexes in the Django model of public.notes.')],
    });
  });

  it('has the state that its migrations leave', () => {
    const texts = [
      migration(
        'migrations.CreateModel(name="Page", fields=[], options={"indexes": [HnswIndex(name="created")]})',
        'migrations.CreateModel("Gone", [], {"indexes": [Index(name="deleted")]})',
        'AddIndexConcurrently("note", pgvector.django.HnswIndex(name="concurrent"))',
        addIndex('removed'),
        addIndex('before'),
      ),
      migration(
        `migrations.SeparateDatabaseAndState(database_operations=[${addIndex('raw')}], state_operations=[migrations.RemoveIndex("note", "removed")])`,
        'migrations.RenameIndex(model_name="note", new_name="after", old_name="before")',
        'migrations.RenameModel(old_name="Page", new_name="Sheet")',
        'migrations.DeleteModel(name="Gone")',
      ),
    ];
    const names = ['created', 'deleted', 'concurrent', 'removed', 'before', 'raw', 'after'];
    expect(findDjangoStateIndexes(texts, names)).toEqual([
      { model: 'sheet', name: 'created' },
      { model: 'note', name: 'concurrent' },
      { model: 'note', name: 'after' },
    ]);
  });
});
