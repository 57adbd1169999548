import Knex from 'knex';
import pgvector from 'pgvector/knex';
import { embed } from './embeddings.js';
import config from './knexfile.js';

export const knex = Knex(config);

export function openTickets(accountId, subjects) {
  const rows = subjects.map((subject) => ({
    account_id: accountId,
    subject,
    subject_vector: pgvector.toSql(embed(subject)),
  }));
  return knex('tickets').insert(rows).returning('id');
}

export function deleteTicket(id) {
  return knex('tickets').where({ id }).update({ deleted_at: knex.fn.now() });
}

export function findSimilarTickets(accountId, subject) {
  return knex('tickets')
    .select('id', 'account_id', 'subject')
    .where({ account_id: accountId })
    .whereNull('deleted_at')
    .orderBy(knex.cosineDistance('subject_vector', embed(subject)))
    .limit(15);
}
