import { isListMethod, uniqueBy } from '../../../core/index.js';
import { locateInSchemaFile, type FindingDraft, type SchemaRule } from '../rule.js';

/** Reports an IVFFlat index that is built before its table has rows. Its lists are then chosen without any data. */
export const ivfflatBuiltEmpty: SchemaRule = ({ schema: { builtEmpty, history }, reviews }) => {
  const searched = reviews
    .flatMap(({ indexes }) => indexes)
    .filter(({ searchesColumn, method }) => searchesColumn && isListMethod(method));
  return uniqueBy(searched, ({ oid }) => oid).flatMap(({ oid, index, query, method }): FindingDraft | [] => {
    const step = history.madeIn.get(oid);
    const isCertain = builtEmpty.has(oid);
    if (!isCertain && step?.kind !== 'dump') return [];
    const cause = isCertain
      ? `${index} is created together with its table`
      : `nothing here shows when ${index} was built`;
    return {
      rule: 'ivfflat-built-empty',
      severity: isCertain ? 'warning' : 'note',
      query,
      cause,
      message: isCertain
        ? `${cause}, so its lists are chosen without rows. Its scans will often miss the nearest rows.`
        : `An IVFFlat index that is built on an empty table has poor recall, and ${cause}. advisor assumes that the table had rows by then.`,
      help: 'run REINDEX INDEX CONCURRENTLY on it once the table has its rows, or use HNSW, which can be built on an empty table',
      position: locateInSchemaFile(step, [index, method]),
    };
  });
};
