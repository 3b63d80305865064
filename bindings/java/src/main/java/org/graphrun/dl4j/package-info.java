/**
 * Runs Deeplearning4j's and SameDiff's models through graphrun, under their own method names and with INDArrays.
 *
 * <p>This package alone needs ND4J 1.0.0-M2.1, which the program that uses it provides. A wrapper has a copy of the
 * model as it was: later changes to the original reach it only with the next {@code fit}.
 */
package org.graphrun.dl4j;
