// Parses SQL, finds a statement's vector search, proves implication, and edits statements. It does no I/O.
export {
  findTable,
  hasIndex,
  indexKey,
  isDeclared,
  isVectorIndex,
  parseSearchPath,
  tableFinder,
  type Catalog,
  type Column,
  type ForeignKey,
  type HelperFunction,
  type Index,
  type Routine,
  type Table,
} from './catalog.js';
export { compareNormalForms, type FilterDifferences, type SearchNormalForm } from './equivalence/compare.js';
export { mergeSelfJoins } from './equivalence/normal-form.js';
export type { SchemaEnvironment } from './equivalence/normalize-expression.js';
export { normalizeSelect } from './equivalence/normalize-select.js';
export {
  hashedIndexName,
  indexNamePrefix,
  isScopeIndexName,
  memberName,
  memberNameSql,
  memberPattern,
  scopeIndexName,
  scopeIndexNameSql,
  scopeIndexPattern,
  scopeSetName,
  withoutScopeLabel,
} from './index-names.js';
export {
  columnsReadBy,
  equalitySides,
  findColumnReads,
  findJoinLinks,
  findJoinRoutes,
  flatColumnId,
  flatColumnNamed,
  flatColumnsIn,
  flatName,
  flattenOverTable,
  parseArrayLiteral,
  replaceFlatNames,
  resolveFlatColumn,
  ROW_NUMBER_COLUMN,
  ROW_PRESENT_COLUMN,
  SEARCHED_MENTION,
  tryParseJson,
  uncastNode,
  type FlatColumn,
  type JoinLink,
} from './joins/flat-sql.js';
export { helpersNamed, type FlatCondition } from './joins/flatten.js';
export { flatScope, selectableSql } from './joins/scope-sql.js';
export { WideRow, type JoinContext, type TableMention } from './joins/wide-row.js';
export { leadingWords, readActions, type Action, type Argument } from './logged/actions.js';
export { liftConstants, type LiftedStatement } from './logged/lift.js';
export { expectsValueAfter } from './placeholders/find.js';
export { restoreNormalized, statementShape, withParameterTypes } from './placeholders/normalized.js';
export {
  INLINED_VECTOR,
  numberPlaceholders,
  numberPlaceholdersLike,
  parameterNumber,
  restorePlaceholders,
  unknownParameterHelp,
  type Placeholder,
  type StatementTemplate,
} from './placeholders/numbering.js';
export { sameTerm } from './proof/condition.js';
export { isNumericType, isTimeType } from './proof/constants.js';
export { explainProof, provePredicate, type Proof, type ProofParameters } from './proof/implication.js';
export { decideCondition, type KnownParameters } from './routines/evaluate.js';
export {
  findRoutineUse,
  inlineCall,
  inlineView,
  isDistanceWrapper,
  type RoutineUse,
} from './routines/inline.js';
export { listConditionalSteps, type ConditionalStep } from './routines/instructions.js';
export { findLateFilters, type LateFilter } from './search/late-filters.js';
export { parseSelect } from './search/query-level.js';
export { findQueryRow, findSharedColumns, type QueryRow } from './search/query-row.js';
export {
  editedStatement,
  exactSql,
  filtersOnParameter,
  replaceRelation,
  resortedSql,
  shortlistSql,
  withConditions,
  withShortlistSize,
  withSortKey,
} from './search/rewrite.js';
export {
  clausePosition,
  filterOffset,
  findDistanceBounds,
  findLimitStep,
  findOutputName,
  findResultLimitStep,
  hasNestedLimits,
  findSearch,
  findSearches,
  findVectorScan,
  hasScoreGap,
  isExactOnPurpose,
  isRoutineResult,
  searchConjuncts,
  sortsByDistance,
  tableFilter,
  tableStep,
  whereConjuncts,
  type Search,
  type SelectStep,
} from './search/search.js';
export {
  extractChannel,
  findAnswerDistance,
  type AnswerDistance,
  type Channel,
} from './search/true-answer.js';
export {
  keyedSql,
  keyNames,
  markedSql,
  nearestForEachSql,
  OWN_STATEMENT,
  referenceSql,
  unrankedSql,
} from './search/truth-sql.js';
export { changesSharedObject, isServerWide, labelsSharedObject, rolesNamedIn } from './server-wide.js';
export { conjunctTexts, spanOf, splitList, throughParentheses } from './syntax/extents.js';
export {
  findNodes,
  lastNameOf,
  namesOf,
  nodeKind,
  parseCondition,
  parseExpression,
  parseScript,
  tokenize,
  tokensOf,
  type Script,
  type Token,
} from './syntax/parse.js';
export { checkScriptLength, readPsql, type PsqlStatement } from './syntax/psql.js';
export { checkTokenCount, runnableText, withoutComments } from './syntax/rough-scan.js';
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
} from './syntax/source.js';
export { identifier, literal, printName, printTerm } from './terms/print.js';
export {
  DISTANCE_PATTERN,
  distancesIn,
  findDistanceOperator,
  isBestHit,
  isNearestFirst,
  OPERATOR_CLASS_NAMES,
  readRanking,
  type DistanceOperator,
  type Ranking,
} from './terms/ranking.js';
export {
  RANK_FUNCTIONS,
  readConjuncts,
  readConstant,
  readTerm,
  readTermOverTable,
  type Conjunct,
} from './terms/read-term.js';
export {
  ascendingKey,
  columnsIn,
  compound,
  conjunctsIn,
  constant,
  equatedBy,
  isScalar,
  isVectorColumn,
  isWindow,
  mapTerm,
  parametersIn,
  readsOtherRows,
  sameColumn,
  subterms,
  unknownTerm,
  withoutCasts,
  withoutScalars,
  type ColumnShape,
  type ColumnTerm,
  type TableUse,
  type Term,
} from './terms/term.js';
