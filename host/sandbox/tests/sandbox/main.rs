mod loading;
mod mapping;
