import { z } from 'zod';
import { unique } from '../core/index.js';

export interface UnknownKey {
  readonly path: readonly string[];
  readonly key: string;
  /** The keys that are allowed there. */
  readonly known: readonly string[];
}

/** The keys that a schema does not know, at any depth. Inside a union, zod itself only says that nothing fits. */
export function unknownKeys(schema: unknown, value: unknown, path: readonly string[] = []): UnknownKey[] {
  if (typeof value !== 'object' || value === null) return [];
  if (schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault || schema instanceof z.ZodOptional) {
    return unknownKeys(schema.unwrap(), value, path);
  }
  const entries = Object.entries(value);
  if (schema instanceof z.ZodRecord || schema instanceof z.ZodArray) {
    const item = schema instanceof z.ZodRecord ? schema.valueType : schema.element;
    return entries.flatMap(([key, child]) => unknownKeys(item, child, [...path, key]));
  }

  const shapes = shapesOf(schema, value);
  if (shapes.length === 0 || Array.isArray(value)) return [];
  const known = unique(shapes.flatMap((shape) => Object.keys(shape)));
  return entries.flatMap(([key, child]) =>
    known.includes(key)
      ? unknownKeys(shapes.find((shape) => key in shape)?.[key], child, [...path, key])
      : [{ path, key, known }],
  );
}

/** The objects that a value may be meant as: the one that its `kind` names, or else all. */
function shapesOf(schema: unknown, value: { kind?: unknown }): Record<string, unknown>[] {
  const options: readonly unknown[] = schema instanceof z.ZodUnion ? schema.options : [schema];
  const shapes = options.flatMap((option): Record<string, unknown>[] =>
    option instanceof z.ZodObject ? [option.shape] : [],
  );
  const meant = shapes.filter(({ kind }) => kind instanceof z.ZodLiteral && kind.value === value.kind);
  return meant.length > 0 ? meant : shapes;
}
