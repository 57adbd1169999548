// An ESLint rule that keeps the imports between the folders of src/ going one way.
import { dirname, join, relative, resolve, sep } from 'node:path';

const SOURCE = join(import.meta.dirname, '..', 'src');

/** What each folder may import. No folder appears in the list of one above it, so there can be no cycle. */
const MAY_IMPORT = {
  core: [],
  sql: ['core'],
  project: ['core', 'sql'],
  postgres: ['core', 'sql', 'project'],
  corpus: ['core', 'sql', 'project', 'postgres'],
  measure: ['core', 'sql', 'project', 'postgres', 'corpus'],
  report: ['core'],
  commands: ['core', 'sql', 'project', 'postgres', 'corpus', 'measure', 'report'],
  cli: ['core', 'commands'],
  'index.ts': ['core', 'postgres', 'report', 'commands'],
};

/** Only the two entry points import the commands, so that folder has no index. */
const WITHOUT_INDEX = ['commands'];

const partsOf = (path) => relative(SOURCE, path).split(sep);

function problemWith(file, specifier) {
  const [own] = partsOf(file);
  const [folder, ...rest] = partsOf(resolve(dirname(file), specifier));
  const isIndex = rest.join('/') === 'index.js';
  if (folder === own) return isIndex ? `Inside ${own}/, import the file itself, not the index.` : undefined;
  if (!MAY_IMPORT[own]?.includes(folder)) return `${own} may not import ${folder}. See docs/architecture.md.`;
  return isIndex || WITHOUT_INDEX.includes(folder) ? undefined : `Import it from ${folder}/index.js.`;
}

export const layers = {
  meta: { type: 'problem', schema: [] },
  create(context) {
    const check = ({ source }) => {
      const message = source?.value?.startsWith('.') && problemWith(context.filename, source.value);
      if (message) context.report({ node: source, message });
    };
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
    };
  },
};
