// Parses SQL, finds a statement's vector search, proves implication, and edits statements. It does no I/O.
export { answerOf, hasScoreGap, outputNameOf } from './answer.js';
export {
  findTable,
  hasIndex,
  indexKey,
  isDeclared,
  isVectorIndex,
  type Catalog,
  type Column,
  type ForeignKey,
  type Helper,
  type Index,
  type Routine,
  type Table,
} from './catalog.js';
export { channelOf, type Channel } from './channel.js';
export { sameTerm } from './condition.js';
export { isNumber, isTime } from './constants.js';
export { compareSelections, type Differences, type Searched } from './equivalence.js';
export { findSearch, findSearches } from './find-search.js';
export { hashedName, memberName, memberNameSql, memberPattern, prefixOf } from './index-names.js';
export {
  columnsReadBy,
  flatName,
  flatOver,
  NUMBER,
  parseExpression,
  placeId,
  placeNamed,
  placeReferredTo,
  placesNamedIn,
  PRESENT,
  replaceNames,
  SEARCHED,
  type ColumnPlace,
} from './joins/flat.js';
export type { FlatCondition } from './joins/flatten.js';
export { helpersNamed } from './joins/helper-call.js';
export {
  itemsOf,
  jsonIn,
  linksIn,
  placesIn,
  routesOf,
  sidesOf,
  uncastNode,
  type Link,
} from './joins/places.js';
export { flatScope, selectableSql } from './joins/scope-reading.js';
export { WideRow, type JoinContext, type Mention } from './joins/wide-row.js';
export { keyedSql, keyNames, unrankedSql } from './keyed.js';
export { lateFiltersOf, type LateFilter } from './late-filters.js';
export { checkTokens } from './lexemes.js';
export type { Environment } from './name-scope.js';
export { lastNameOf } from './nodes.js';
export {
  helpWithKey,
  INLINED_VECTOR,
  inOwnStyle,
  numberLike,
  numberOf,
  numberPlaceholders,
  type Placeholder,
  type Template,
} from './numbering.js';
export { findNodes, namesOf, parseScript, spanOf, tokenize, type Token } from './parse.js';
export { expectsValueAfter } from './placeholders.js';
export { printName, printTerm } from './print.js';
export { prove, readConjuncts, readOver, stepsOf, type Parameters, type Proof } from './proof.js';
export { checkScriptLength, readPsql, type PsqlStatement } from './psql.js';
export { identifier, literal } from './quote.js';
export {
  CLASS_NAMES,
  DISTANCE,
  distancesIn,
  isBestHit,
  rankingOf,
  type DistanceOperator,
  type Ranking,
} from './ranking.js';
export { isServerWide, labelsSharedObject, reachesOutside, rolesNamedIn } from './reach.js';
export { readSelection } from './read-selection.js';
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
export { branchesOf, type Branch } from './routines/branches.js';
export { decide, type Known } from './routines/constants.js';
export { findUse, isDistanceWrapper } from './routines/find-use.js';
export { inlineCall, inlineView } from './routines/inline.js';
export { runnableText } from './runnable-text.js';
export { schemasIn } from './search-path.js';
export {
  clausePosition,
  conjunctsOf,
  cutOf,
  filterOf,
  filterOffset,
  isExactOnPurpose,
  isRoutineResult,
  parseCondition,
  parseSelect,
  scanOf,
  sortsByDistance,
  tableStep,
  whereOf,
  type Conjunct,
  type Search,
  type Step,
} from './search.js';
export { mergeRejoined } from './selection.js';
export {
  applyEdits,
  editSource,
  errorAt,
  firstFrom,
  madeAt,
  offsetOfCodePoint,
  positionAt,
  sliceSource,
  spansWithin,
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
