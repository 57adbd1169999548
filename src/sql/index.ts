// Parses SQL, finds a statement's vector search, proves implication, and edits statements. It does no I/O.
export { defineTrueAnswer, findOutputName, hasScoreGap } from './answer.js';
export {
  findTable,
  hasIndex,
  indexKey,
  isDeclared,
  isVectorIndex,
  type Catalog,
  type Column,
  type ForeignKey,
  type HelperFunction,
  type Index,
  type Routine,
  type Table,
} from './catalog.js';
export { extractChannel, type Channel } from './channel.js';
export { sameTerm } from './condition.js';
export { isNumericType, isTimeType } from './constants.js';
export { compareNormalForms, type FilterDifferences, type SearchNormalForm } from './equivalence.js';
export { findSearch, findSearches } from './find-search.js';
export { hashedIndexName, indexNamePrefix, memberName, memberNameSql, memberPattern } from './index-names.js';
export {
  columnsReadBy,
  flatColumnId,
  flatColumnNamed,
  flatColumnsIn,
  flatName,
  flattenOverTable,
  parseExpression,
  replaceFlatNames,
  resolveFlatColumn,
  ROW_NUMBER_COLUMN,
  ROW_PRESENT_COLUMN,
  SEARCHED_MENTION,
  type FlatColumn,
} from './joins/flat.js';
export type { FlatCondition } from './joins/flatten.js';
export { helpersNamed } from './joins/helper-call.js';
export {
  equalitySides,
  findColumnReads,
  findJoinLinks,
  findJoinRoutes,
  parseArrayLiteral,
  tryParseJson,
  uncastNode,
  type JoinLink,
} from './joins/places.js';
export { flatScope, selectableSql } from './joins/scope-reading.js';
export { WideRow, type JoinContext, type TableMention } from './joins/wide-row.js';
export { keyedSql, keyNames, unrankedSql } from './keyed.js';
export { findLateFilters, type LateFilter } from './late-filters.js';
export { checkTokenCount } from './lexemes.js';
export type { SchemaEnvironment } from './name-scope.js';
export { lastNameOf } from './nodes.js';
export {
  INLINED_VECTOR,
  numberPlaceholders,
  numberPlaceholdersLike,
  parameterNumber,
  restorePlaceholders,
  unknownParameterHelp,
  type Placeholder,
  type StatementTemplate,
} from './numbering.js';
export { findNodes, namesOf, parseScript, spanOf, tokenize, type Token } from './parse.js';
export { expectsValueAfter } from './placeholders.js';
export { printName, printTerm } from './print.js';
export {
  explainProof,
  provePredicate,
  readConjuncts,
  readTermOverTable,
  type Proof,
  type ProofParameters,
} from './proof.js';
export { checkScriptLength, readPsql, type PsqlStatement } from './psql.js';
export { identifier, literal } from './quote.js';
export {
  DISTANCE_PATTERN,
  distancesIn,
  isBestHit,
  OPERATOR_CLASS_NAMES,
  readRanking,
  type DistanceOperator,
  type Ranking,
} from './ranking.js';
export { changesSharedObject, isServerWide, labelsSharedObject, rolesNamedIn } from './reach.js';
export { normalizeSelect } from './read-selection.js';
export { readConstant, readTerm } from './read-term.js';
export { resortedSql } from './resort.js';
export {
  editedStatement,
  exactSql,
  filtersOnParameter,
  replaceRelation,
  shortlistSql,
  withConditions,
  withSortKey,
} from './rewrite.js';
export { listConditionalSteps, type ConditionalStep } from './routines/branches.js';
export { decideCondition, type KnownParameters } from './routines/constants.js';
export { findRoutineUse, isDistanceWrapper } from './routines/find-use.js';
export { inlineCall, inlineView } from './routines/inline.js';
export { runnableText } from './runnable-text.js';
export { parseSearchPath } from './search-path.js';
export {
  clausePosition,
  filterOffset,
  findLimitStep,
  findVectorScan,
  isExactOnPurpose,
  isRoutineResult,
  parseCondition,
  parseSelect,
  searchConjuncts,
  sortsByDistance,
  tableFilter,
  tableStep,
  whereConjuncts,
  type Conjunct,
  type Search,
  type SelectStep,
} from './search.js';
export { mergeSelfJoins } from './selection.js';
export {
  applyEdits,
  editSource,
  errorAt,
  firstSpanFrom,
  offsetOfCodePoint,
  positionAt,
  sliceSource,
  spansWithin,
  syntheticSource,
  textOf,
  type Edit,
  type Source,
  type Span,
} from './source.js';
export {
  columnsIn,
  compound,
  conjunctsIn,
  constant,
  equatedBy,
  isScalar,
  isWindow,
  mapTerm,
  parametersIn,
  sameColumn,
  subterms,
  unknownTerm,
  withoutCasts,
  withoutScalars,
  type TableUse,
  type Term,
} from './term.js';
export { conjunctTexts, tokensOf, withoutComments } from './tokens.js';
