// A Snowflake ID as the primary key in Sequelize. The pg driver reads a BIGINT as a string, so no digit is lost.
import { DataTypes } from "sequelize";

/**
 * @param {import("sequelize").Sequelize} sequelize
 * @param {import("snowflaked").Client} ids
 */
export function defineOrder(sequelize, ids) {
  /** @param {import("sequelize").Model} row */
  async function assignId(row) {
    row.setDataValue("id", row.getDataValue("id") ?? (await ids.nextId()));
  }

  const columns = { id: { type: DataTypes.BIGINT, primaryKey: true }, item: DataTypes.TEXT };
  return sequelize.define("Order", columns, {
    // A default value cannot wait for a promise, and a hook can.
    hooks: {
      beforeCreate: assignId,
      beforeBulkCreate: async (rows) => void (await Promise.all(rows.map(assignId))),
    },
  });
}
