mod decisions;
mod model;
mod stored_form;
mod world;
