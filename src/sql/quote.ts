import pg from 'pg';

export function identifier(name: string): string {
  return pg.escapeIdentifier(name);
}

export function literal(value: string | null): string {
  return value === null ? 'NULL' : pg.escapeLiteral(value).trimStart();
}
