// Edits an ORM's model of the schema to match a migration, so that the ORM's next diff is empty.
import { alembic } from './alembic.js';
import type { IndexChange, ModelEdit, ModelKind } from './change.js';
import { planDjangoEdit } from './django.js';
import { drizzle } from './drizzle.js';
import { planTableEdits } from './table-models.js';
import { typeorm } from './typeorm.js';

export type { FileEdit, IndexChange, ModelEdit, ModelIndex, ModelKind } from './change.js';
export { findDjangoStateIndexes } from './django.js';
export { nextDrizzleSnapshot } from './drizzle-snapshot.js';

/** Works out the edits to the models under a folder. It writes nothing, and must run before the migration is written. */
export async function planModelEdit(kind: ModelKind, root: string, change: IndexChange): Promise<ModelEdit> {
  if (change.builds.length + change.drops.length === 0) return { edits: [], byHand: [] };
  switch (kind) {
    case 'drizzle':
      return planTableEdits(drizzle, root, change);
    case 'alembic':
      return planTableEdits(alembic, root, change);
    case 'typeorm':
      return planTableEdits(typeorm, root, change);
    case 'django':
      return planDjangoEdit(root, change);
  }
}
