// Puts a slice's name into words, for a message whose reader has not seen the report's tables.

const SLICE_NAME = /^(.*?)(?:, (near|far|unlike|real queries))?(, as a new scope)?(, generic plan)?$/s;

const SCOPES = new Map([
  ['crowded scope', "a tenant whose rows lie behind other tenants' rows"],
  ['healthy scope', 'a tenant that owns the nearest rows'],
  ['one scope', 'all rows'],
  ['large scopes', 'large tenants'],
  ['medium scopes', 'medium tenants'],
  ['small scopes', 'small tenants'],
]);

const QUERY_VECTORS = new Map([
  ['near', 'query vectors near the matching rows'],
  ['far', 'query vectors far from the matching rows'],
  ['unlike', 'query vectors unlike any row'],
  ['real queries', 'your real query vectors'],
]);

/** Turns "small scopes, far" into "small tenants (query vectors far from the matching rows)". */
export function describeSlice(name: string): string {
  const [, scopes = name, kind = '', asNew, generic] = SLICE_NAME.exec(name) ?? [];
  const details = [
    QUERY_VECTORS.get(kind),
    asNew && 'as a new tenant with no index of its own',
    generic && "under a prepared statement's generic plan",
  ].filter(Boolean);
  return `${SCOPES.get(scopes) ?? scopes}${details.length > 0 ? ` (${details.join(', ')})` : ''}`;
}
