export class CreateProduct1735689600000 {
  async up(queryRunner) {
    await queryRunner.query(`CREATE EXTENSION IF NOT EXISTS vector`);
    await queryRunner.query(`CREATE TABLE "product" (
      "id" SERIAL NOT NULL,
      "shopId" uuid NOT NULL,
      "name" character varying NOT NULL,
      "embedding" vector(64) NOT NULL,
      "deletedAt" TIMESTAMP WITH TIME ZONE,
      CONSTRAINT "PK_product" PRIMARY KEY ("id")
    )`);
    await queryRunner.query(
      `CREATE INDEX "IDX_product_embedding" ON "product" USING hnsw ("embedding" vector_cosine_ops)`,
    );
  }

  async down(queryRunner) {
    await queryRunner.query(`DROP TABLE "product"`);
  }
}
