import { at, uniqueBy } from '../../core/index.js';
import type { PreparedProject } from '../../corpus/index.js';
import { usableIndexes, type StatementReview } from '../../measure/index.js';
import type { Query } from '../../postgres/index.js';
import type { Project } from '../../project/index.js';
import { findSearch, findTable, identifier, type Catalog, type Index, type Search } from '../../sql/index.js';
import { findIndexableFilters, type IndexableFilters } from './filters.js';

/** A statement that is to be mended, and all that designs need to know of it. */
export interface SearchTarget extends IndexableFilters {
  readonly query: Query;
  /** With `repairs` made. */
  readonly search: Search;
  /** What lint said of the statement as it was. */
  readonly repairs: readonly string[];
  /** The vector indexes that it can use in any scope. */
  readonly indexes: readonly Index[];
  /** Whether a statement that is left alone uses one of those too, so that they must stay. */
  readonly sharesIndexes: boolean;
  /** Whether some scopes have indexes of their own already. */
  readonly isTiered: boolean;
  /** Those in force, with the server's defaults. One that the server's pgvector lacks is absent. */
  readonly settings: ReadonlyMap<string, string>;
  /** Whether the server's pgvector has `halfvec` and `binary_quantize`. */
  readonly canQuantize: boolean;
  /** What goes before pgvector's names. */
  readonly prefix: string;
  /** Reads an edited form of the statement. */
  readonly read: (sql: string) => Search | undefined;
}

export interface DesignInputs {
  readonly project: Project;
  readonly catalog: Catalog;
  readonly targets: readonly SearchTarget[];
  /** The statements that are left alone. */
  readonly bystanders: readonly Query[];
}

/** `reviews` are of every statement, and `repairs` has an entry for each that is to be a target. */
export function targetsOf(
  { queries, schema }: PreparedProject,
  reviews: readonly StatementReview[],
  repairs: ReadonlyMap<string, readonly string[]>,
): SearchTarget[] {
  const { catalog, vectorSchema, scanDefaults, canQuantize } = schema;
  const usedElsewhere = reviews.filter(({ query }) => !repairs.has(query)).flatMap(usableIndexes);

  return queries
    .filter(({ name }) => repairs.has(name))
    .map((query) => {
      const own = reviews.filter((review) => review.query === query.name);
      const { search = query.whole, settings = scanDefaults } = at(own, 0);
      const usable = uniqueBy(own.flatMap(usableIndexes), ({ index }) => index);
      const isOwnScope = ({ ownScope, planner }: (typeof usable)[number]) =>
        ownScope ?? planner === 'custom-plan';
      const indexes = catalog.indexes.filter(({ name }) =>
        usable.some((each) => each.index === name && !isOwnScope(each)),
      );
      const isVisible = query.searchPath.some((name) => [name, identifier(name)].includes(vectorSchema));
      return {
        ...findIndexableFilters(query, catalog.indexes),
        query,
        search,
        repairs: repairs.get(query.name) ?? [],
        indexes,
        sharesIndexes: usedElsewhere.some(({ index }) => indexes.some(({ name }) => name === index)),
        isTiered: usable.some(isOwnScope),
        settings,
        canQuantize,
        prefix: isVisible ? '' : `${vectorSchema}.`,
        read: (text) =>
          findSearch({ file: query.source.file, text }, (schema, name) =>
            findTable(catalog, query.innerPath, schema, name),
          ),
      };
    });
}
