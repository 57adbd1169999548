// Lists what a project may ask of its schema, so that no more than that is copied from a live database.
import type { Project } from './project.js';

export interface SchemaUses {
  /** Statements, scripts and expressions, which may name any object. */
  readonly texts: readonly string[];
  readonly roles: readonly string[];
}

/** Covers only the corpora and candidates that the projects were loaded with. */
export function listSchemaUses(...projects: readonly Project[]): SchemaUses {
  const queries = projects.flatMap((project) => project.queries);
  const sources = [
    ...queries.flatMap(({ source, fallback }) =>
      typeof fallback === 'object' ? [source, fallback] : source,
    ),
    ...projects.flatMap(({ schema, candidates, corpora }) => [
      ...schema.sources,
      ...candidates.flatMap(({ source }) => source ?? []),
      ...corpora.flatMap((corpus) => (corpus.kind === 'sql' ? corpus.source : [])),
    ]),
  ];
  // A scope or a column is an expression. A fixed value or a setting may name a type, a role or a configuration.
  const configured = [
    queries.map(({ params, settings }) => [params, settings]),
    projects.map(({ columns, plannerSettings }) => [Object.entries(columns), plannerSettings]),
  ];
  return {
    texts: [...sources.map(({ text }) => text), ...stringsIn(configured)],
    roles: queries.flatMap(({ role, login }) => [role ?? [], login ?? []].flat()),
  };
}

function stringsIn(value: unknown): string[] {
  if (typeof value === 'string') return [value];
  return typeof value === 'object' && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}
