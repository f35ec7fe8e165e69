//! The rules of a deployment, one at a time.

mod amendments;
mod archive;
mod budget;
mod cells;
mod changes;
mod consent;
mod devices;
mod dimensions;
mod dishonest;
mod erasure;
mod hiding;
mod joint;
mod lifetime;
mod neighbours;
mod noise;
mod requests;
mod restores;
mod retention;
mod rollups;
mod service;
mod site;
mod source_rows;
mod tolerance;
mod verified;
mod views;
