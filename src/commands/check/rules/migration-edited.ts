// migration-edited: the pull request edits, renames or deletes a migration that is already merged.
import type { FindingDraft } from '../../../measure/index.js';
import type { SchemaPlan } from '../../../project/index.js';
import type { ProjectChangeRule } from '../base.js';
import { changedLines, findFileVersion } from '../text-diff.js';

export const migrationEdited: ProjectChangeRule = (base, head) => {
  const filesOf = ({ migrations }: SchemaPlan) => migrations?.list.map(({ file }) => file) ?? [];
  if (!head.schema.migrations) return [];
  const before = filesOf(base.schema);
  const after = filesOf(head.schema);
  const pathInFolder = (file: string, { migrations }: SchemaPlan) =>
    file.slice(migrations?.folder.file.length);

  return before.flatMap((old): FindingDraft | [] => {
    const now = after.find(
      ({ file }) => pathInFolder(file, head.schema) === pathInFolder(old.file, base.schema),
    );
    if (now?.text === old.text) return [];
    const renamed = now ? undefined : findFileVersion(after, old);
    const cause = `${old.file} is already merged, and this change ${now ? 'edits it' : renamed ? `renames it to ${renamed.file}` : 'deletes it'}`;
    return {
      rule: 'migration-edited',
      severity: 'warning',
      query: null,
      cause,
      message: `${cause}. ${renamed ? 'Your migration tool may take it for a new migration, and run it again' : 'A database that has run it will not get this change, and so may differ from what was measured here'}.`,
      help: 'restore the file, and make the change in a new migration',
      position: {
        file: (now ?? renamed ?? old).file,
        line: now && changedLines(old.text, now.text)[0]?.line,
      },
    };
  });
};
